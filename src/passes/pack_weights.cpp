#include "passes/pack_weights.h"

#include <algorithm>

#include "graph/rewriter.h"
#include "kernels/matmul.h"
#include "passes/fold_constants.h"

namespace fusee::passes {
namespace {

using graph::Graph;
using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;

/// Whether it repeats its source, as over a batch, so that a copy would be many times as large.
bool is_broadcast(const Graph& graph, ValueId value) {
  const Node* node = graph.definition(value);
  if (node == nullptr || (node->kind != Kind::View && node->kind != Kind::Remap)) return false;
  return graph.type(value).numel().value() > graph.type(node->inputs[0]).numel().value() ||
         is_broadcast(graph, node->inputs[0]);
}

/// A few columns leave a panel's lanes idle. They are better read along the depth, as they are.
bool is_worth_packing(const Graph& graph, ValueId weight, const loops::Target& target) {
  const Type& type = graph.type(weight);
  const int64_t row_bytes = type.sizes.back().value() * static_cast<int64_t>(c10::elementSize(type.dtype));
  return row_bytes >= target.vector_bytes && type.numel() != 0 && !is_broadcast(graph, weight);
}

ValueId add_packed(Graph& graph, ValueId weight, const Node& product, const loops::Target& target) {
  const Type type = graph.type(weight);
  const int64_t columns = type.sizes.back().value();
  const int64_t width = std::min(columns, kernels::panel_width(graph::native_dtype(type.dtype).value(), target));

  sym::Exprs sizes = type.sizes;
  sizes.back() = width;
  sizes.insert(sizes.end() - 2, sym::ceil_div(columns, width));
  // The last panel is filled up with the last column.
  sym::Exprs from = graph::axes(sizes);
  from.back() = sym::min(from.end()[-3] * width + from.back(), columns - 1);
  from.erase(from.end() - 3);
  const Type panels = Type::contiguous(type.dtype, sizes);
  const ValueId moved =
      graph.add({.kind = Kind::Remap, .inputs = {weight}, .map = from, .source = product.source}, panels);
  const ValueId copy = graph.add({.inputs = {moved}, .source = product.source}, panels);

  sym::Exprs to = graph::axes(type.sizes);
  const sym::Expr column = to.back();
  to.back() = sym::mod(column, width);
  to.insert(to.end() - 2, sym::floor_div(column, width));
  return graph.add({.kind = Kind::Remap, .inputs = {copy}, .map = to, .source = product.source},
                   Type::contiguous(type.dtype, type.sizes));
}

}  // namespace

Graph pack_weights(const Graph& graph, std::span<const int> frozen, const loops::Target& target) {
  const std::vector<bool> is_constant = find_constants(graph, frozen);
  graph::Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    Node translated = rewriter.translate(node);
    if (node.kind == Kind::Matmul && is_constant[node.inputs[1]] && !is_constant[node.result()] &&
        is_worth_packing(graph, node.inputs[1], target)) {
      translated.inputs[1] = add_packed(rewriter.graph(), translated.inputs[1], node, target);
    }
    rewriter.keep(std::move(translated));
  }
  return std::move(rewriter).finish();
}

}  // namespace fusee::passes
