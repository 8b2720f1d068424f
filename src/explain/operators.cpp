#include "explain/operators.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "explain/example.h"

namespace fusee::explain {
namespace {

/// What the compiler has added has no source.
Operator operator_from(const graph::Source* source) {
  if (source == nullptr || source->op.empty()) return {.name = "aten::copy"};
  return {.name = source->op, .location = source->location};
}

}  // namespace

OperatorFinder::OperatorFinder(const graph::Graph& graph, std::span<const std::string> inputs)
    : graph_(graph), origins_(graph.value_count()), is_output_(graph.value_count()) {
  for (size_t position = 0; position < std::min(inputs.size(), graph.inputs().size()); ++position)
    origins_[graph.inputs()[position]].input = &inputs[position];
  for (const graph::ValueId output : graph.outputs) is_output_[output] = true;
}

std::vector<Operator> OperatorFinder::operators_in(const driver::Nodes& nodes) {
  const driver::Nodes workers = driver::workers_among(nodes);
  std::vector<Operator> operators;
  std::unordered_map<const graph::Source*, int> positions;
  for (const graph::Node* node : nodes) {
    if (!std::ranges::binary_search(workers, node)) {
      if (!node->inputs.empty()) origins_[node->result()] = origins_[node->inputs.front()];
      continue;
    }
    const auto [found, is_new] = positions.try_emplace(node->source.get(), operators.size());
    if (is_new) operators.push_back(operator_from(node->source.get()));
    Operator& op = operators[found->second];
    const int number = count_ + found->second;
    for (const graph::ValueId input : node->inputs) add_operand(op, number, input);
    for (const graph::ValueId result : std::views::reverse(node->results)) {
      if (result == graph::kNone) continue;
      origins_[result] = {.op = number};
      op.type = spell_example(graph_, graph_.type(result));
      op.is_returned = op.is_returned || is_output_[result];
    }
  }
  count_ += static_cast<int>(operators.size());
  return operators;
}

Operator OperatorFinder::operator_of(const schedule::CopyStep& copy) {
  const graph::Node* maker = graph_.definition(copy.to.buffer);
  Operator op{.name = "aten::copy",
              .location = maker != nullptr && maker->source ? maker->source->location : "",
              .type = spell_example(graph_, copy.to.type),
              .is_returned = is_output_[copy.to.buffer]};
  add_operand(op, count_, copy.from.buffer);
  origins_[copy.to.buffer] = {.op = count_++};
  return op;
}

void OperatorFinder::add_operand(Operator& op, int number, graph::ValueId operand) const {
  if (operand == graph::kNone) return;
  const auto [other, input] = origins_[operand];
  if (input != nullptr && std::ranges::count(op.inputs, *input) == 0) op.inputs.push_back(*input);
  if (other >= 0 && other != number && std::ranges::count(op.operands, other) == 0) op.operands.push_back(other);
}

}  // namespace fusee::explain
