#include "sizes/infer.h"

#include <unordered_set>

#include "sizes/layout.h"
#include "sizes/settle.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

bool is_int_type(const c10::Type& type) {
  const c10::ArrayRef<c10::TypePtr> contained = type.containedTypes();
  if (!contained.empty()) return is_int_type(*contained.front());
  return type.kind() == c10::TypeKind::IntType || type.kind() == c10::TypeKind::SymIntType;
}

/// The numbers among the arguments that sizes may depend on. A Scalar is a value to compute with, except in a range.
std::vector<sym::Number> sizing_numbers(const Call& call) {
  const bool is_range = call.op.operator_name().name == "aten::arange";
  std::vector<sym::Number> numbers;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const std::vector<sym::Number>& given = call.arguments[i].numbers;
    if (!given.empty() && (is_range || is_int_type(*call.op.schema().arguments()[i].type()))) {
      numbers.insert(numbers.end(), given.begin(), given.end());
    }
  }
  return numbers;
}

bool is_fixed(const Call& call) {
  const auto is_constant = [](const std::optional<graph::Placed>& operand) {
    return !operand || (operand->is_constant() && operand->offset.is_constant());
  };
  return std::ranges::all_of(call.operands, is_constant) &&
         std::ranges::all_of(sizing_numbers(call), &sym::Number::is_constant) && !depends_on_data(call);
}

Inference real_geometry(const Call& call) {
  Inference inference;
  for (const std::optional<Outcome>& outcome : call.outcomes) {
    inference.placed.push_back(outcome ? std::optional(outcome->real) : std::nullopt);
  }
  return inference;
}

/// Where an operand lies in its storage matters only to the outcomes that share it.
void pin_call(sym::Scope& scope, const Call& call) {
  for (const sym::Number& number : sizing_numbers(call)) scope.pin(number);
  for (const std::optional<graph::Placed>& operand : call.operands) {
    if (!operand) continue;
    for (const Expr& size : operand->sizes) scope.pin(size);
    for (const Expr& stride : operand->strides) scope.pin(stride);
  }
  for (const std::optional<Outcome>& outcome : call.outcomes) {
    if (outcome && outcome->operand >= 0) scope.pin(call.operands[outcome->operand]->offset);
  }
}

/// The distinct sizes of the operands and int arguments that are not constant.
std::unordered_set<Expr> symbolic_sizes(const sym::Scope& scope, const Call& call) {
  std::unordered_set<Expr> sizes;
  for (const sym::Number& number : sizing_numbers(call)) sizes.insert(scope.resolve(number.word()));
  for (const std::optional<graph::Placed>& operand : call.operands) {
    if (!operand) continue;
    for (const Expr& size : operand->sizes) sizes.insert(scope.resolve(size));
  }
  std::erase_if(sizes, [](const Expr& size) { return size.is_constant(); });
  return sizes;
}

/// Takes a size for the one symbolic size that has its value at the examples, and for a constant if there is no such.
Results guess(const Site& site, const Call& call) {
  const std::unordered_set<Expr> candidates = symbolic_sizes(site.scope(), call);
  Results results;
  for (const std::optional<Outcome>& outcome : call.outcomes) {
    pin_unless(!outcome || outcome->operand < 0, "has no rule, and gives a view or writes");
    Result& result = results.emplace_back(outcome ? Result(outcome->real.sizes, real_order(outcome->real)) : Exprs());
    for (Expr& size : result.sizes) {
      const auto matches = [&](const Expr& candidate) { return size == site.example(candidate); };
      if (std::ranges::count_if(candidates, matches) != 1) continue;
      size = site.require_size(*std::ranges::find_if(candidates, matches));
      // Its place in the order could not be told.
      if (site.example(size) <= 1 && result.sizes.size() > 1) site.scope().pin(size);
    }
  }
  remark(call, "has no rule, so they are guessed");
  return results;
}

}  // namespace

bool depends_on_data(const Call& call) {
  if (!call.op.hasTag(at::Tag::dynamic_output_shape) || call.op.schema().is_mutable()) return false;
  const auto is_mask = [](const std::optional<graph::Placed>& index) { return index && selects_by_mask(*index); };
  return call.op.operator_name().name != "aten::index" || std::ranges::any_of(call.operands.subspan(1), is_mask);
}

Inference infer(sym::Scope& scope, const Call& call) {
  if (is_fixed(call)) return real_geometry(call);
  const Table& table = Table::instance();
  const ops::Twin* twin = table.find(call.op) == nullptr ? ops::twin_of(call.op) : nullptr;
  const Rule* rule = table.find(twin != nullptr ? twin->op : call.op);

  Site site(scope, call, twin);
  Inference inference;
  try {
    inference.placed = settle(site, call, rule != nullptr ? (*rule)(site) : guess(site, call));
    inference.is_guess = rule == nullptr;
  } catch (const std::exception& reason) {
    remark(call, c10::str("pinned: ", reason.what()));
    pin_call(scope, call);
    inference = real_geometry(call);
  }
  // Data that a rule added must get their values even if it gave up afterwards.
  inference.bindings = site.bindings();
  return inference;
}

}  // namespace fusee::sizes
