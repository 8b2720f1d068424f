#include "passes/lower.h"

#include <algorithm>

#include "graph/rewriter.h"
#include "ops/expansion.h"

namespace fusee::passes {
namespace {

using graph::Graph;
using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;

std::vector<ValueId> without_gaps(std::vector<ValueId> values) {
  std::erase(values, graph::kNone);
  return values;
}

/// Whether `value` is an output that its own node can produce as `declared`, which saves a copy. Only the last node is
/// sure to have no reader, and a Scatter has the type of its base.
bool can_take_type(const Graph& expansion, ValueId value, const Type& declared) {
  return expansion.position(value) == std::ssize(expansion.nodes()) - 1 && expansion.position(value) >= 0 &&
         expansion.definition(value)->kind != Kind::Scatter && expansion.type(value).dtype == declared.dtype;
}

/// Appends `expansion` in place of `call`, a node of `from`.
void splice(const Graph& from, const Node& call, const Graph& expansion, graph::Rewriter& rewriter) {
  Graph& to = rewriter.graph();
  const std::vector<ValueId> results = without_gaps(call.results);
  const std::vector<ValueId> arguments = without_gaps(call.inputs);
  std::vector<ValueId> placed(expansion.value_count());
  for (size_t i = 0; i < arguments.size(); ++i) placed[expansion.inputs()[i]] = rewriter[arguments[i]];

  for (Node node : expansion.nodes()) {
    for (ValueId& input : node.inputs) input = placed[input];
    node.source = call.source;
    if (node.results.empty()) {
      to.add(std::move(node), std::span<const std::optional<Type>>());
      continue;
    }
    const ValueId value = node.result();
    const bool is_retyped = results.size() == 1 && value == expansion.outputs.front() &&
                            can_take_type(expansion, value, from.type(results.front()));
    placed[value] = to.add(std::move(node), is_retyped ? from.type(results.front()) : expansion.type(value));
  }

  for (size_t i = 0; i < results.size(); ++i) {
    ValueId value = placed[expansion.outputs[i]];
    // An argument that is handed through is copied too: it may be a view, and the result the base of another.
    if (to.type(value) != from.type(results[i]) || expansion.definition(expansion.outputs[i]) == nullptr) {
      Node cast;
      cast.inputs = {value};
      cast.source = call.source;
      value = to.add(std::move(cast), from.type(results[i]));
    }
    rewriter.replace(results[i], value);
  }
}

/// A convolution has no BLAS to go to, and ATen's own would undo the layout and the fusion around it.
bool has_large_product(const Node& call, const Graph& expansion, int64_t large_product) {
  if (call.call->op.operator_name().name.starts_with("aten::convolution")) return false;
  return std::ranges::any_of(expansion.nodes(), [&](const Node& node) {
    if (node.kind != Kind::Matmul) return false;
    const sym::Exprs& left = expansion.type(node.inputs[0]).sizes;
    const sym::Expr& columns = expansion.type(node.result()).sizes.back();
    return std::min({left.end()[-2].estimate(), left.back().estimate(), columns.estimate()}) >= large_product;
  });
}

}  // namespace

Graph lower(const Graph& graph, int64_t large_product) {
  graph::Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    const std::optional<Graph> expansion = node.kind == Kind::Call ? ops::expansion(graph, node) : std::nullopt;
    if (expansion && !has_large_product(node, *expansion, large_product)) {
      splice(graph, node, *expansion, rewriter);
    } else {
      rewriter.keep(rewriter.translate(node));
    }
  }
  return std::move(rewriter).finish();
}

}  // namespace fusee::passes
