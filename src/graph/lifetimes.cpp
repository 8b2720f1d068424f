#include "graph/lifetimes.h"

namespace fusee::graph {

sym::Expr bytes_of(const Type& type) { return type.span() * static_cast<int64_t>(c10::elementSize(type.dtype)); }

Lifetimes::Lifetimes(const Graph& graph) : last_uses_(graph.value_count(), -1) {
  int position = 0;
  const auto use = [&](ValueId value) {
    if (value == kNone) return;
    last_uses_[value] = position;
    const Node* node = graph.definition(value);
    if (node != nullptr && node->kind == Kind::View) last_uses_[node->inputs[0]] = position;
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
