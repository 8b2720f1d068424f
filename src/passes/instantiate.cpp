#include "passes/instantiate.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <unordered_set>
#include <utility>
#include <vector>

#include "graph/numbers.h"
#include "sym/algebra.h"
#include "sym/scope.h"

namespace fusee::passes {
namespace {

using graph::Graph;
using graph::Node;
using graph::Type;
using graph::ValueId;

constexpr int64_t kShortRow = 4;
/// Coordinates up to this, and their differences, can be compared in lanes of 32 bits.
constexpr int64_t kNarrowSize = int64_t{1} << 29;

/// Such an input is passed for its other sizes alone, as a jagged tensor's cached lengths are.
bool is_always_empty(const Type& type) { return std::ranges::count(type.sizes, sym::Expr(0)) > 0; }

class Instantiator {
 public:
  Instantiator(const Graph& graph, std::span<const int64_t> free)
      : from_(&graph), scope_(std::make_shared<sym::Scope>(graph.scope->fork(free))) {}

  Graph run() && {
    // Every question comes before any answer is used, since a later one may simplify an earlier expression.
    pin_short_rows();
    classify_sizes();
    settle_layouts();
    return rebuild();
  }

 private:
  /// The coordinates of a point, or the colours of a pixel. Unrolled, they let the lanes run along a long dimension.
  void pin_short_rows() {
    for (const ValueId input : from_->inputs()) {
      const Type& type = from_->type(input);
      if (type.rank() < 2 || type.dtype == c10::kLong || type.dtype == c10::kBool || is_always_empty(type)) continue;
      const sym::Expr& row = type.sizes[type.order().back()];
      if (scope_->example(row) <= kShortRow) scope_->pin(row);
    }
  }

  void classify_sizes() {
    std::unordered_set<sym::Expr> seen;
    for (ValueId value = 0; value < from_->value_count(); ++value) {
      if (from_->definition(value) == nullptr && is_always_empty(from_->type(value))) continue;
      for (const sym::Expr& size : from_->type(value).sizes) {
        if (!size.is_constant() && seen.insert(size).second) classify(scope_->settle(size));
      }
    }
  }

  void classify(const sym::Expr& size) {
    const int64_t example = scope_->example(size);
    if (example > 1) {
      scope_->at_most(1, size);
      if (size.as_parameter()) scope_->at_most(size, kNarrowSize);
      return;
    }
    scope_->pin(size);
    if (example == 0) pin_parameters(scope_->resolve(size));
  }

  void pin_parameters(const sym::Expr& expr) {
    expr.for_each_atom([&](const sym::Atom& atom) {
      if (atom.kind == sym::Atom::Kind::Parameter) scope_->pin(sym::Expr::parameter(atom.parameter, atom.bounds));
    });
  }

  void settle_layouts() {
    for (ValueId value = 0; value < from_->value_count(); ++value) settled(from_->type(value).strides);
    for (const Node& node : from_->nodes()) {
      settled(node.map);
      scope_->settle(node.offset);
    }
  }

  sym::Exprs settled(sym::Exprs exprs) {
    for (sym::Expr& expr : exprs) expr = scope_->settle(expr);
    return exprs;
  }

  bool became_zero(const sym::Expr& size) const { return !size.is_constant() && scope_->example(size) == 0; }

  bool became_empty(ValueId value) const {
    const auto is_gone = [this](const sym::Expr& size) { return became_zero(size); };
    return value != graph::kNone && std::ranges::any_of(from_->type(value).sizes, is_gone);
  }

  /// Eager lays an empty tensor out as if its sizes of zero were one, so those are divided out of the slower strides.
  sym::Exprs strides_when_empty(Type type) const {
    for (sym::Expr& size : type.sizes) size = from_->scope->resolve(size);
    for (sym::Expr& stride : type.strides) stride = from_->scope->resolve(stride);
    const std::vector<int> order = type.order();
    for (size_t inner = 0; inner < order.size(); ++inner) {
      const sym::Expr& size = type.sizes[order[inner]];
      if (!became_zero(size)) continue;
      for (const int dim : std::span(order).first(inner)) {
        type.strides[dim] = sym::exact_quotient(type.strides[dim], size).value_or(type.strides[dim]);
      }
    }
    return std::move(type.strides);
  }

  Type fitted(ValueId value) {
    const Type& type = from_->type(value);
    return {type.dtype, settled(type.sizes), settled(became_empty(value) ? strides_when_empty(type) : type.strides),
            type.device};
  }

  std::shared_ptr<const graph::Call> fitted_call(const Node& node) const {
    const auto is_emptied = [this](ValueId value) { return became_empty(value); };
    const auto is_fixed = [](const graph::Argument& argument) { return argument.numbers.empty(); };
    const bool has_emptied =
        std::ranges::any_of(node.inputs, is_emptied) || std::ranges::any_of(node.results, is_emptied);
    if (!has_emptied && std::ranges::all_of(node.call->arguments, is_fixed)) return node.call;
    graph::Call call = *node.call;
    call.has_guessed_sizes |= has_emptied;
    for (graph::Argument& argument : call.arguments) {
      graph::fold(argument, [this](const sym::Expr& word) { return scope_->resolve(word); });
    }
    return std::make_shared<const graph::Call>(std::move(call));
  }

  Node fitted(Node node) {
    node.map = settled(std::move(node.map));
    node.offset = scope_->settle(node.offset);
    if (node.call) node.call = fitted_call(node);
    // The number of a Read says where its value goes, and stays.
    if (node.kind != graph::Kind::Number) return node;
    node.number = scope_->resolve(node.number);
    if (node.number.is_constant()) {
      node.kind = graph::Kind::Constant;
      node.constant = graph::scalar_of(std::exchange(node.number, {}));
    }
    return node;
  }

  /// Values keep their numbers.
  Graph rebuild() {
    Graph to;
    const auto add_inputs = [&] {
      while (to.value_count() < from_->value_count() && from_->definition(to.value_count()) == nullptr) {
        to.add_input(fitted(to.value_count()));
      }
    };
    add_inputs();
    for (const Node& node : from_->nodes()) {
      std::vector<std::optional<Type>> types;
      types.reserve(node.results.size());
      for (const ValueId result : node.results) {
        types.push_back(result == graph::kNone ? std::nullopt : std::optional(fitted(result)));
      }
      to.add(fitted(node), types);
      add_inputs();
    }
    to.outputs = from_->outputs;
    to.writes = from_->writes;
    to.scope = scope_;
    return to;
  }

  const Graph* from_;
  std::shared_ptr<sym::Scope> scope_;
};

}  // namespace

Graph instantiate(const Graph& graph, std::span<const int64_t> free) {
  return graph.scope ? Instantiator(graph, free).run() : graph;
}

}  // namespace fusee::passes
