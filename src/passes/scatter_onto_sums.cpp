#include "passes/scatter_onto_sums.h"

#include <algorithm>
#include <unordered_map>

#include "graph/rewriter.h"
#include "passes/exposure.h"

namespace fusee::passes {
namespace {

using graph::Graph;
using graph::Kind;
using graph::Node;
using graph::ValueId;

/// Each term is rounded at the size of x and not of the terms before it, which is harmless while they are few.
constexpr int64_t kElementsPerTerm = 4;

bool is_sparse_sum(const Graph& graph, ValueId value) {
  const Node* scatter = graph.definition(value);
  if (scatter == nullptr || scatter->kind != Kind::Scatter || scatter->op != scalar::Op::Add) return false;
  const graph::Type& type = graph.type(value);
  const Node* base = graph.definition(scatter->inputs[0]);
  return (type.dtype == c10::kFloat || type.dtype == c10::kDouble) && base != nullptr && base->kind == Kind::Constant &&
         base->constant.toScalar().toDouble() == 0 &&
         graph.type(scatter->inputs[1]).numel().estimate() * kElementsPerTerm <= type.numel().estimate();
}

/// From each x to the scatter that can go onto it.
std::unordered_map<ValueId, ValueId> find_scatters(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::unordered_map<ValueId, ValueId> scatters;
  for (const Node& node : graph.nodes()) {
    if (node.kind != Kind::Elementwise || node.op != scalar::Op::Add) continue;
    const auto [x, sparse] = std::minmax(node.inputs[0], node.inputs[1]);
    if (is_sparse_sum(graph, sparse) && uses[sparse] == 1 && uses[x] == 1 && graph.position(x) >= 0 &&
        graph.type(sparse) == graph.type(node.result()) && graph.type(sparse).is_constant())
      scatters.emplace(x, sparse);
  }
  return scatters;
}

}  // namespace

Graph scatter_onto_sums(Graph graph) {
  const std::unordered_map<ValueId, ValueId> scatters = find_scatters(graph);
  if (scatters.empty()) return graph;
  graph::Rewriter rewriter(graph);
  // By the old scatter: its new base.
  std::unordered_map<ValueId, ValueId> bases;
  for (const Node& old : graph.nodes()) {
    Node node = rewriter.translate(old);
    if (old.kind == Kind::Scatter && bases.contains(old.result())) node.inputs[0] = bases.at(old.result());
    if (old.kind == Kind::Elementwise && bases.contains(std::ranges::max(old.inputs))) {
      rewriter.replace(old.result(), rewriter[std::ranges::max(old.inputs)]);
      continue;
    }
    rewriter.keep(std::move(node));
    for (const ValueId x : old.results) {
      const auto scatter = scatters.find(x);
      if (scatter == scatters.end()) continue;
      // The zeros are still added, as that turns -0.0 into 0.0; but here, where it fuses with what makes x.
      Graph& to = rewriter.graph();
      const Node& zeros = *graph.definition(graph.definition(scatter->second)->inputs[0]);
      const graph::Type& type = graph.type(scatter->second);
      const ValueId zero = to.add(zeros, type);
      bases[scatter->second] =
          to.add({.op = scalar::Op::Add, .inputs = {rewriter[x], zero}, .source = old.source}, type);
    }
  }
  return std::move(rewriter).finish();
}

}  // namespace fusee::passes
