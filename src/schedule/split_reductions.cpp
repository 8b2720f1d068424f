#include "schedule/split_reductions.h"

#include <algorithm>
#include <ranges>

#include "graph/rewriter.h"
#include "scalar/identity.h"
#include "schedule/store_or_inline.h"
#include "sym/scope.h"

namespace fusee::schedule {
namespace {

using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;

constexpr int64_t kMinElements = 1 << 16;
constexpr int64_t kEnoughResults = 8;
constexpr int64_t kRowBlock = 8192;
constexpr int64_t kColumnBlock = 32;

/// Dimension `dim` is cut into blocks of `block`. These and the reduced dimensions `within` are reduced first.
struct Split {
  int dim;
  int64_t block;
  std::vector<int> within;
};

int64_t divisor_near(int64_t size, int64_t wanted) {
  for (int64_t distance = 0; distance <= wanted / 2; ++distance) {
    for (const int64_t block : {wanted + distance, wanted - distance}) {
      if (size % block == 0) return block;
    }
  }
  return wanted;
}

std::optional<Split> find_split(const graph::Graph& graph, const Node& node) {
  if (node.kind != Kind::Reduce) return std::nullopt;
  const Type& input = graph.type(node.inputs[0]);
  const auto is_below = [&](const sym::Expr& size, int64_t limit) {
    return size.is_constant() ? size.value() < limit : graph.scope->less(size, limit);
  };
  if (input.numel().bounds().hi < kMinElements) return std::nullopt;
  std::vector<int> order = input.order();
  std::erase_if(order, [&](int dim) { return input.sizes[dim] == 1; });
  const auto is_reduced = [&](int dim) { return std::ranges::binary_search(node.dims, dim); };
  const bool by_columns = !is_reduced(order.back()) && input.sizes[order.back()].estimate() >= kEnoughResults;
  const int64_t block = by_columns ? kColumnBlock : kRowBlock;
  const sym::Expr terms = reduced_count(graph, node);
  // Columns gain too little to be worth a program of their own for large sizes.
  if (by_columns ? input.numel().estimate() < kMinElements || terms.estimate() < 4 * block
                 : graph.type(node.result()).numel().estimate() >= kEnoughResults ||
                       is_below(input.numel(), kMinElements) || is_below(terms, 4 * block)) {
    return std::nullopt;
  }

  std::vector<int> within;
  sym::Expr count = 1;
  for (const int dim : std::views::reverse(order)) {
    if (!is_reduced(dim)) continue;
    const sym::Expr& size = input.sizes[dim];
    if (!is_below(count * size, block)) {
      const int64_t wanted = std::max<int64_t>(block / count.estimate(), 1);
      return Split{dim, size.is_constant() ? divisor_near(size.value(), wanted) : wanted, std::move(within)};
    }
    within.push_back(dim);
    count = count * size;
  }
  return std::nullopt;
}

/// The input with one more dimension, at the end, that runs through a block.
ValueId cut_into_blocks(graph::Graph& graph, const Node& node, const Split& split, std::span<const int> order) {
  const Type input = graph.type(node.inputs[0]);
  const sym::Expr size = input.sizes[split.dim];
  sym::Exprs sizes = input.sizes;
  sizes[split.dim] = sym::ceil_div(size, split.block);
  sizes.emplace_back(split.block);

  Node blocks{.kind = Kind::Remap, .inputs = node.inputs, .map = graph::axes(sizes), .source = node.source};
  sym::Expr& coordinate = blocks.map[split.dim];
  coordinate = coordinate * split.block + blocks.map.back();
  blocks.map.pop_back();
  if (sym::mod(size, split.block) != 0) {
    blocks.kind = Kind::Pad;
    blocks.constant = identity_of(node.op, input.dtype);
  }
  return graph.add(std::move(blocks), Type::dense(input.dtype, std::move(sizes), order));
}

ValueId reduce_in_two_steps(graph::Graph& graph, const Node& node, const Split& split, const Type& result) {
  const int rank = result.rank();
  std::vector<int> order = graph.type(node.inputs[0]).order();
  order.insert(std::ranges::find(order, split.dim) + 1, rank);
  const auto reduce = [&](ValueId value, std::vector<int> dims) {
    std::ranges::sort(dims);
    sym::Exprs sizes = graph.type(value).sizes;
    for (const int dim : dims) sizes[dim] = 1;
    return graph.add({.kind = Kind::Reduce, .op = node.op, .inputs = {value}, .dims = dims, .source = node.source},
                     Type::dense(result.dtype, std::move(sizes), order));
  };
  std::vector<int> first = split.within;
  first.push_back(rank);
  const ValueId total = reduce(reduce(cut_into_blocks(graph, node, split, order), first), node.dims);
  sym::Exprs map = graph::axes(result.sizes);
  map.emplace_back(0);
  return graph.add({.kind = Kind::Remap, .inputs = {total}, .map = std::move(map), .source = node.source}, result);
}

}  // namespace

c10::IValue identity_of(scalar::Op op, c10::ScalarType dtype) {
  const scalar::DType native = graph::native_dtype(dtype).value();
  return is_float(native) ? c10::IValue(scalar::real_identity(op)) : c10::IValue(scalar::integer_identity(op, native));
}

graph::Graph split_reductions(graph::Graph graph) {
  if (std::ranges::none_of(graph.nodes(), [&](const Node& node) { return find_split(graph, node).has_value(); }))
    return graph;
  graph::Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    if (const std::optional<Split> split = find_split(graph, node)) {
      rewriter.replace(node.result(), reduce_in_two_steps(rewriter.graph(), rewriter.translate(node), *split,
                                                          graph.type(node.result())));
    } else {
      rewriter.keep(rewriter.translate(node));
    }
  }
  return std::move(rewriter).finish();
}

}  // namespace fusee::schedule
