#include "graph/lifetimes.h"

namespace fusee::graph {

sym::Expr bytes_of(const Type& type) { return type.span() * static_cast<int64_t>(c10::elementSize(type.dtype)); }

ValueId base_of(const Graph& graph, ValueId value) {
  const Node* node = graph.definition(value);
  return node != nullptr && node->kind == Kind::View ? node->inputs.front() : value;
}

Lifetimes::Lifetimes(const Graph& graph) : last_uses_(graph.value_count(), -1) {
  int position = 0;
  const auto use = [&](ValueId value) {
    if (value == kNone) return;
    last_uses_[value] = position;
    last_uses_[base_of(graph, value)] = position;
  };
  for (const Node& node : graph.nodes()) {
    for (const ValueId input : node.inputs) use(input);
    const bool is_landmark = node.kind == Kind::Matmul || node.kind == Kind::Attention || node.kind == Kind::Call;
    landmarks_before_.push_back(landmarks_before_.back() + (is_landmark ? 1 : 0));
    ++position;
  }
  for (const ValueId output : graph.outputs) use(output);
  for (const Write& write : graph.writes) use(write.value);
}

}  // namespace fusee::graph
