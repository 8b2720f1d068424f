#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>
#include <string>
#include <variant>
#include <vector>

#include "ops/table.h"
#include "sizes/infer.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

using graph::Placed;
using testing::ElementsAre;
using testing::IsEmpty;
using Form = graph::Argument::Form;

std::optional<c10::OperatorHandle> operator_named(const std::string& name) {
  const size_t dot = name.find('.');
  return c10::Dispatcher::singleton().findSchema(
      {name.substr(0, dot), dot == std::string::npos ? "" : name.substr(dot + 1)});
}

TEST(SizeTable, CoversEveryOperatorWithAFormula) {
  std::vector<std::string> missing;
  for (const auto& [name, formula] : ops::Table::instance().rows()) {
    const std::optional<c10::OperatorHandle> op = operator_named(toString(name));
    const bool has_row = Table::instance().rows().contains(toString(name));
    if (!has_row && (!op || Table::instance().find(*op) == nullptr)) missing.push_back(toString(name));
  }
  EXPECT_THAT(missing, IsEmpty());
}

TEST(SizeTable, NamesOnlyOperatorsThatExist) {
  std::vector<std::string> unknown;
  for (const auto& [name, rule] : Table::instance().rows()) {
    if (name.starts_with("aten::") && !operator_named(name)) unknown.push_back(name);
  }
  EXPECT_THAT(unknown, IsEmpty());
}

/// Runs operators on the examples of symbolic operands, and infers what they gave.
class Sizes : public testing::Test {
 protected:
  using Given = std::variant<Placed, Expr, Exprs, c10::IValue>;

  Expr size(int64_t example) { return scope.add_input(example, sym::kSizeBounds).word(); }
  Expr integer(int64_t example) { return scope.add_input(example).word(); }
  static Placed tensor(Exprs sizes) { return {graph::Type::contiguous(c10::kFloat, std::move(sizes)), 0}; }
  static Placed tensor(Exprs sizes, Exprs strides) { return {{c10::kFloat, std::move(sizes), std::move(strides)}, 0}; }

  /// The first result. The rest of the inference is kept in `last`.
  Placed run(const std::string& name, const std::vector<Given>& given) {
    const c10::OperatorHandle op = operator_named("aten::" + name).value();
    std::vector<graph::Argument> arguments(op.schema().arguments().size());
    std::vector<std::optional<Placed>> operands;
    torch::jit::Stack stack;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Given argument = i < given.size() ? given[i] : Given(op.schema().arguments()[i].default_value().value());
      stack.push_back(std::visit([&](const auto& value) { return pass(value, arguments[i]); }, argument));
      if (const auto* operand = std::get_if<Placed>(&argument)) operands.emplace_back(*operand);
    }
    const c10::IValue first = stack.front();
    op.callBoxed(stack);

    std::vector<std::optional<Outcome>> outcomes;
    arguments.front().written = op.schema().is_mutable();
    if (arguments.front().written) stack.insert(stack.begin(), first);
    for (const c10::IValue& value : stack) {
      const at::Tensor& real = value.toTensor();
      const int operand = first.isTensor() && real.is_alias_of(first.toTensor()) ? 0 : -1;
      outcomes.emplace_back(Outcome{{graph::Type::of(real), real.storage_offset()}, operand, op.schema().is_mutable()});
    }
    last = infer(scope, {op, arguments, operands, outcomes});
    return last.placed.front().value();
  }

  bool has_guards() const { return scope.str().find("guard") != std::string::npos; }
  bool implies(sym::Function comparison, const Expr& a, const Expr& b) {
    return scope.known(scope.apply(comparison, {a, b}).value()) == true;
  }

  sym::Scope scope;
  Inference last;

 private:
  std::vector<int64_t> examples(const Exprs& exprs) const {
    std::vector<int64_t> values;
    for (const Expr& expr : exprs) values.push_back(scope.example(expr));
    return values;
  }
  c10::IValue pass(const Placed& x, graph::Argument& argument) const {
    argument.form = Form::Tensor;
    argument.tensors = 1;
    return at::ones({1000}).as_strided(examples(x.sizes), examples(x.strides));
  }
  c10::IValue pass(const Expr& number, graph::Argument& argument) const {
    argument.form = Form::Number;
    argument.numbers = {number};
    return scope.example(number);
  }
  c10::IValue pass(const Exprs& numbers, graph::Argument& argument) const {
    argument.form = Form::IntList;
    argument.numbers.assign(numbers.begin(), numbers.end());
    return examples(numbers);
  }
  static c10::IValue pass(const c10::IValue& constant, graph::Argument& argument) {
    return argument.constant = constant;
  }
};

class SizesAtExample : public Sizes, public testing::WithParamInterface<int64_t> {};
INSTANTIATE_TEST_SUITE_P(Examples, SizesAtExample, testing::Values(0, 1, 5));

TEST_P(SizesAtExample, PointwiseKeepsTheOrderOfItsOperandsAndAsksNothing) {
  const Expr n = size(GetParam());
  EXPECT_EQ(run("add.Tensor", {tensor({n, 3}, {1, n}), tensor({1, 3})}), tensor({n, 3}, {1, n}));
  EXPECT_FALSE(has_guards()) << scope.str();
}

TEST_P(SizesAtExample, ViewOfATransposedTensorAsksNothing) {
  const Expr n = size(GetParam());
  const Placed x = tensor({2, n, 12}, {12, 24, 1});
  EXPECT_EQ(run("view", {x, Exprs{2, n, 3, 4}}), tensor({2, n, 3, 4}, {12, 24, 4, 1}));
  EXPECT_EQ(run("view", {tensor({n, 12}), Exprs{-1, 4}}), tensor({3 * n, 4}));
  EXPECT_FALSE(has_guards()) << scope.str();
}

TEST_P(SizesAtExample, SlicesClampAndAskNothing) {
  const Expr n = size(GetParam());
  const Placed tail = run("slice.Tensor", {tensor({n}), Expr(0), Expr(1), Expr(std::numeric_limits<int64_t>::max())});
  EXPECT_THAT(tail.sizes, ElementsAre(sym::max(n - 1, 0)));
  EXPECT_EQ(run("slice.Tensor", {tensor({n}), Expr(0), Expr(0), Expr(-1)}).sizes, tail.sizes);
  EXPECT_THAT(run("slice.Tensor", {tensor({n}), Expr(0), Expr(-3)}).sizes, ElementsAre(sym::min(n, 3)));
  EXPECT_FALSE(has_guards()) << scope.str();
}

TEST_F(Sizes, BroadcastingGuardsEqualityOrOne) {
  const Expr a = size(1);
  const Expr b = size(1);
  const Expr c = size(1);
  const Expr d = size(4);
  EXPECT_THAT(run("mul.Tensor", {tensor({a, c}), tensor({b, d})}).sizes, ElementsAre(a, d));
  EXPECT_THAT((Exprs{scope.resolve(b), scope.resolve(c)}), ElementsAre(a, 1));
}

TEST_F(Sizes, ViewGuardsWhatHoldsOnlyAtTheExamples) {
  const Expr n = size(1);
  EXPECT_EQ(run("view", {tensor({n, 3}, {1, n}), Exprs{-1}}), tensor({3}));
  EXPECT_EQ(scope.resolve(n), 1);
}

TEST_F(Sizes, ViewWithAnOpenSizeKeepsASizeOfOneGeneral) {
  const Expr n = size(1);
  const Placed view = run("view", {tensor({n, 2, 3}, {1, 3 * n, n}), Exprs{n, -1}});
  EXPECT_FALSE(scope.resolve(n).is_constant()) << scope.str();
  EXPECT_THAT(view.strides, ElementsAre(1, scope.resolve(n)));
}

TEST_F(Sizes, ViewGuardsThatASizeDivides) {
  const Expr n = size(6);
  const Placed pairs = run("view", {tensor({n}), Exprs{-1, 2}});
  EXPECT_EQ(pairs, tensor({scope.resolve(sym::floor_div(n, 2)), 2}));
  EXPECT_TRUE(implies(sym::Function::Eq, sym::mod(n, 2), 0)) << scope.str();
}

TEST_F(Sizes, WhatEagerChecksIsGuarded) {
  const Expr n = size(4);
  const Expr m = size(4);
  const Expr index = integer(2);
  EXPECT_THAT(run("mm", {tensor({2, n}), tensor({m, 3})}).sizes, ElementsAre(2, 3));
  EXPECT_EQ(scope.resolve(m), n);
  const Placed row = run("select.int", {tensor({n, 3}), Expr(0), index});
  EXPECT_EQ(row.offset, scope.resolve(3 * index));
  EXPECT_TRUE(implies(sym::Function::Lt, index, n) && implies(sym::Function::Le, 0, index)) << scope.str();
}

TEST_F(Sizes, AnInPlaceOperatorTakesItsTwinsRule) {
  const Expr n = size(4);
  const Expr m = size(4);
  EXPECT_EQ(run("add_.Tensor", {tensor({n}, {2}), tensor({m})}), tensor({n}, {2}));
  EXPECT_EQ(scope.resolve(m), n);
}

TEST_F(Sizes, ACountOfDataIsBound) {
  const Placed places = run("nonzero", {tensor({2, 3})});
  ASSERT_EQ(last.bindings.size(), 1);
  EXPECT_EQ(places.sizes[0].as_parameter(), last.bindings[0].parameter);
  EXPECT_EQ(places.strides, (Exprs{1, places.sizes[0]}));
}

TEST_F(Sizes, WithNoRuleSizesAreGuessed) {
  const Expr n = size(4);
  EXPECT_THAT(run("_pdist_forward", {tensor({3, n})}).sizes, ElementsAre(3));
  EXPECT_THAT(run("linalg_matrix_exp", {tensor({n, 2, 2})}).sizes, ElementsAre(n, 2, 2));
  EXPECT_TRUE(last.is_guess);
  EXPECT_FALSE(has_guards()) << scope.str();
}

TEST_F(Sizes, AScalarNeedsNoRule) {
  EXPECT_EQ(run("histc", {tensor({9}), c10::IValue(4), integer(0), integer(4)}), tensor({4}));
  EXPECT_FALSE(last.is_guess || has_guards());
}

TEST_F(Sizes, ACallThatItsRuleDoesNotCoverIsPinned) {
  const Expr n = size(4);
  EXPECT_EQ(run("resize_", {tensor({n}), Exprs{2, 3}}), tensor({2, 3}));
  EXPECT_EQ(scope.resolve(n), 4);
}

}  // namespace
}  // namespace fusee::sizes
