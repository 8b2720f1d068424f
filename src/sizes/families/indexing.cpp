// Operators that read or write at indices held in a tensor, and those that search for them. The values of the indices
// are checked as the program runs.
#include "sizes/broadcast.h"
#include "sizes/layout.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

/// What `x[indices]` selects: a *block* of dimensions, over which the indices run, among those that are not indexed.
struct Selection {
  /// x, with the block in place of the indexed dimensions, at strides of zero.
  Tensor source;
  /// Those that are not masks.
  Tensors indices;
  int block_end = 0;
  /// If so, the last size of the block depends on data, and stands here for nothing.
  bool has_mask = false;
};

Selection select_by(const Site& site, const Tensor& x, const OptionalTensors& indices) {
  Selection selection{x, {}};
  std::vector<int> indexed;
  Exprs block;
  int dim = 0;
  for (const OptionalTensor& index : indices) {
    if (!index) {
      ++dim;
    } else if (selects_by_mask(*index)) {
      selection.has_mask = true;
      block = broadcast(site, block, {1});
      for (const Expr& size : index->sizes) site.require_equal(size, x.size(indexed.emplace_back(dim++)));
    } else {
      selection.indices.push_back(*index);
      block = broadcast(site, block, index->sizes);
      indexed.push_back(dim++);
    }
  }
  pin_unless(!indexed.empty() && indexed.back() < x.rank());
  // The block stands where the indexed dimensions stood if those are adjacent, and in front if they are not.
  selection.block_end = indexed.back() - indexed.front() < std::ssize(indexed) ? indexed.front() : 0;
  for (; !indexed.empty(); indexed.pop_back()) selection.source.erase(indexed.back());
  for (const Expr& size : block) selection.source.insert(selection.block_end++, size, 0);
  return selection;
}

/// Eager lays out the result as that of a pointwise operator on the source and the indices.
Result advanced_index(Site& site, const Tensor& x, const OptionalTensors& indices) {
  const Selection selection = select_by(site, x, indices);
  Tensors operands{selection.source};
  for (Tensor operand : selection.indices) {
    for (int dim = selection.block_end; dim < selection.source.rank(); ++dim) operand.insert(operand.rank(), 1, 0);
    operands.push_back(expanded(site, operand, selection.source.sizes));
  }
  Result result(selection.source.sizes, order_of(site, operands));
  if (selection.has_mask) result.sizes[selection.block_end - 1] = site.datum(0, selection.block_end - 1);
  return result;
}

/// Under a mask only one value is ever lowered, and that fits any count. ATen checks the count of any more.
Result index_put(Site& site, const Tensor& x, const OptionalTensors& indices, const Tensor& values) {
  const Selection selection = select_by(site, x, indices);
  Exprs sizes = selection.source.sizes;
  const int counted = selection.block_end - 1 - selection.source.rank();
  if (selection.has_mask && -counted <= values.rank()) sizes[selection.block_end - 1] = values.size(counted);
  expanded(site, values, sizes);
  return same_layout(site, x);
}

/// Guards that `index` is no longer than x, in every dimension but `along`.
void require_within(const Site& site, const Tensor& index, const Tensor& x, std::optional<int> along) {
  pin_unless(std::max(index.rank(), 1) == std::max(x.rank(), 1));
  for (int dim = 0; dim < std::max(x.rank(), 1); ++dim) {
    if (dim != along) site.require_at_most(index.size(dim), x.size(dim));
  }
}

Exprs gather(Site& site, const Tensor& x, int64_t dim, const Tensor& index) {
  require_within(site, index, x, x.wrap(dim));
  return index.sizes;
}

Exprs scatter(Site& site, const Tensor& x, int64_t dim, const Tensor& index) {
  require_within(site, index, x, x.wrap(dim));
  if (const auto source = site.read<OptionalTensor>("src")) require_within(site, index, *source, std::nullopt);
  return x.sizes;
}

Exprs index_select(Site& site, const Tensor& x, int64_t dim, const Tensor& index) {
  if (x.rank() == 0) site.require_equal(index.numel(), 1);
  return x.sizes_with(dim, index.numel());
}

Exprs write_slices(Site& site, const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  site.require_equal(index.numel(), source.size(dim));
  if (x.rank() > 0 && source.rank() > 0) site.require_equal(x.sizes_with(dim, 1), source.sizes_with(dim, 1));
  return x.sizes;
}

Result put(Site& site, const Tensor& x, const Tensor& index, const Tensor& source) {
  site.require_equal(index.numel(), source.numel());
  return same_layout(site, x);
}

Exprs search_sorted(Site& site, const Tensor& sorted, const Tensor& values) {
  if (sorted.rank() > 1) site.require_equal(sorted.sizes_ending(1, {}), values.sizes_ending(1, {}));
  if (const auto sorter = site.read<OptionalTensor>("sorter")) site.require_equal(sorted.sizes, sorter->sizes);
  return values.sizes;
}

/// The other three results are for the backward. Which sizes they have depends on the kernel that eager picks.
Results embedding_bag(Site& site, const Tensor& weight, const Tensor& indices, const Tensor& offsets) {
  const Expr bags = site.require_size(offsets.size(0) - (site.read<bool>("include_last_offset") ? 1 : 0));
  if (const auto scales = site.read<OptionalTensor>("per_sample_weights")) {
    site.require_equal(scales->numel(), indices.numel());
  }
  const auto either = [&](size_t result, const Exprs& first, const Exprs& second) {
    const auto example = [&](const Expr& size) { return Expr(site.example(size)); };
    return std::ranges::equal(first, site.real(result)->sizes, {}, example) ? first : second;
  };
  const Exprs sizes{bags, weight.size(1)};
  const Exprs counts = either(2, {bags}, offsets.sizes);
  return {sizes, either(1, {indices.size(0)}, {0}), counts, either(3, sizes, counts)};
}

}  // namespace

void add_indexing(Table& table) {
  table.add("index.Tensor _unsafe_index.Tensor", advanced_index);
  table.add("index_put _index_put_impl _unsafe_index_put", index_put);
  table.add("gather", gather);
  table.add("scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_add scatter_reduce.two", scatter);
  table.add("index_select", index_select);
  table.add("index_copy index_add index_reduce", write_slices);
  table.add("index_fill.int_Scalar index_fill.int_Tensor embedding_renorm", same_layout);
  table.add("take", [](Site&, const Tensor& /*x*/, const Tensor& index) { return index.sizes; });
  table.add("put", put);
  table.add("masked_scatter",
            [](Site& site, const Tensor& x, const Tensor& mask) { return broadcast(site, x.sizes, mask.sizes); });
  table.add("embedding",
            [](Site&, const Tensor& weight, const Tensor& index) { return index.sizes_ending(0, {weight.size(1)}); });
  table.add("_embedding_bag _embedding_bag_forward_only", embedding_bag);
  table.add("searchsorted.Tensor searchsorted.Scalar", search_sorted);
  table.add("bucketize.Tensor bucketize.Scalar isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor", same_sizes);
}

}  // namespace fusee::sizes
