#include "passes/exposure.h"

#include <algorithm>

namespace fusee::passes {

using graph::Graph;
using graph::Kind;
using graph::Node;
using graph::ValueId;

std::vector<Exposure> exposures(const Graph& graph) {
  std::vector<Exposure> seen(graph.value_count(), Exposure::Elements);
  for (const ValueId value : leaving_values(graph)) seen[value] = Exposure::Strides;
  for (const Node& node : graph.nodes()) {
    if (!sees_strides(node)) continue;
    for (const ValueId input : node.inputs) {
      if (input != graph::kNone) seen[input] = std::max(seen[input], Exposure::Strides);
    }
    if (node.kind != Kind::Call) seen[node.inputs.front()] = Exposure::Memory;
  }
  return seen;
}

bool sees_strides(const Node& node) {
  return node.kind == Kind::Call || node.kind == Kind::View || node.kind == Kind::Update || node.kind == Kind::Scatter;
}

std::vector<ValueId> leaving_values(const Graph& graph) {
  std::vector<ValueId> values = graph.outputs;
  for (const graph::Write& write : graph.writes) values.push_back(write.value);
  return values;
}

std::vector<int> count_uses(const graph::Graph& graph) {
  std::vector<int> uses(graph.value_count());
  for (const graph::ValueId value : leaving_values(graph)) ++uses[value];
  for (const graph::Node& node : graph.nodes()) {
    for (const graph::ValueId input : node.inputs) {
      if (input != graph::kNone) ++uses[input];
    }
  }
  return uses;
}

}  // namespace fusee::passes
