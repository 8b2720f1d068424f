#include "ops/scalar.h"

#include <algorithm>

#include "ops/decline.h"
#include "sym/scope.h"

namespace fusee::ops {
namespace {

sym::Scope& scope_of(const graph::Graph* graph) {
  TORCH_INTERNAL_ASSERT(graph != nullptr && graph->scope != nullptr, "a symbolic number has no scope");
  return *graph->scope;
}

}  // namespace

int64_t Scalar::pin() const { return is_constant() ? number_.word().value() : scope_of(graph_).pin(number_.word()); }

Scalar compute(sym::Function function, std::initializer_list<Scalar> operands) {
  graph::Graph* graph = nullptr;
  std::vector<sym::Number> numbers;
  for (const Scalar& operand : operands) {
    if (operand.graph() != nullptr) graph = operand.graph();
    numbers.push_back(operand.number());
  }
  const std::optional<sym::Number> result = std::ranges::all_of(operands, &Scalar::is_constant)
                                                ? sym::compute(function, numbers)
                                                : scope_of(graph).apply(function, numbers);
  if (!result) throw Declined();
  return {graph, *result};
}

bool ask(sym::Function function, std::initializer_list<Scalar> operands) {
  const Scalar truth = compute(function, operands);
  return truth.is_constant() ? !truth.is_always(0) : scope_of(truth.graph()).decide(truth.number());
}

}  // namespace fusee::ops
