#include "passes/pack_weights.h"

#include <algorithm>

#include "graph/rewriter.h"
#include "kernels/matmul.h"
#include "passes/fold_constants.h"
#include "sym/algebra.h"

namespace fusee::passes {
namespace {

using graph::Graph;
using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;

/// So few rows wait for the weight, which comes from memory faster as it lies, in several streams at once.
constexpr int64_t kMaxStreamingRows = 4;

/// Whether it repeats its source, as over a batch, so that a copy would be many times as large.
bool is_broadcast(const Graph& graph, ValueId value) {
  const Node* node = graph.definition(value);
  if (node == nullptr || (node->kind != Kind::View && node->kind != Kind::Remap)) return false;
  return graph.type(value).numel().value() > graph.type(node->inputs[0]).numel().value() ||
         is_broadcast(graph, node->inputs[0]);
}

int64_t lanes_for(const Type& type, const loops::Target& target) {
  return target.vector_bytes / static_cast<int64_t>(c10::elementSize(type.dtype));
}

/// A few columns leave a panel's lanes idle.
bool is_worth_packing(const Graph& graph, const Node& product, const loops::Target& target) {
  const Type& weight = graph.type(product.inputs[1]);
  const sym::Expr& rows = graph.type(product.result()).sizes.end()[-2];
  return rows.bounds().hi > kMaxStreamingRows && weight.sizes.back().value() >= lanes_for(weight, target) &&
         weight.numel() != 0 && !is_broadcast(graph, product.inputs[1]) && !is_quantised(graph, product.inputs[1]);
}

int64_t width_for(const Type& weight, const loops::Target& target) {
  const int64_t columns = weight.sizes.back().value();
  const int64_t widest = kernels::panel_width(graph::native_dtype(weight.dtype).value(), target);
  return std::min(kernels::fit_width(widest, columns, lanes_for(weight, target)), columns);
}

ValueId add_packed(Graph& graph, ValueId weight, const Node& product, const loops::Target& target) {
  const Type type = graph.type(weight);
  const int64_t columns = type.sizes.back().value();
  const int64_t width = width_for(type, target);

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

bool is_quantised(const Graph& graph, ValueId weight) {
  const Type& type = graph.type(weight);
  if (type.dtype == c10::kChar || type.dtype == c10::kByte) return true;
  const Node* node = graph.definition(weight);
  if (node == nullptr || (node->kind != Kind::View && node->kind != Kind::Remap && node->kind != Kind::Elementwise))
    return false;
  if (!std::ranges::all_of(node->map, sym::is_affine)) return false;
  const auto whole =
      std::ranges::find_if(node->inputs, [&](ValueId input) { return graph.type(input).numel() == type.numel(); });
  return whole != node->inputs.end() && is_quantised(graph, *whole);
}

Graph pack_weights(const Graph& graph, std::span<const int> frozen, const loops::Target& target) {
  const std::vector<bool> is_constant = find_constants(graph, frozen);
  graph::Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    Node translated = rewriter.translate(node);
    if (node.kind == Kind::Matmul && is_constant[node.inputs[1]] && !is_constant[node.result()] &&
        is_worth_packing(graph, node, target)) {
      translated.inputs[1] = add_packed(rewriter.graph(), translated.inputs[1], node, target);
    }
    rewriter.keep(std::move(translated));
  }
  return std::move(rewriter).finish();
}

}  // namespace fusee::passes
