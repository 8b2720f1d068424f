// Operators that copy elements to places known before the data is.
#include "sizes/layout.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

Order joined_order(const Site& site, const Tensors& parts, int rank) {
  const bool has_channels_last = std::ranges::all_of(parts, std::bind_front(is_channels_last, std::cref(site)));
  return has_channels_last ? channels_last(rank) : row_major(rank);
}

Result cat(Site& site, const Tensors& parts, int64_t dim) {
  const Tensor& model = *std::ranges::max_element(parts, {}, &Tensor::rank);
  Exprs others = model.sizes_with(dim, 0);
  Expr length;
  for (const Tensor& part : parts) {
    if (part.rank() < model.rank()) {
      // An empty vector may stand beside tensors of any rank.
      site.require_equal(part.numel(), 0);
      continue;
    }
    others = site.require_equal(others, part.sizes_with(dim, 0));
    length = length + part.size(dim);
  }
  others.at(model.wrap(dim)) = length;
  return {std::move(others), joined_order(site, parts, model.rank())};
}

/// Before an existing dimension, eager joins the parts along that one and then splits it in two.
Result stack(Site& site, const Tensors& parts, int64_t given) {
  Exprs sizes = parts.at(0).sizes;
  for (const Tensor& part : parts) sizes = site.require_equal(sizes, part.sizes);
  const int rank = parts.front().rank();
  const int dim = wrap_dim(given, rank + 1);
  sizes.insert(sizes.begin() + dim, std::ssize(parts));
  if (dim == rank) return sizes;
  Order order;
  for (const int joined : joined_order(site, parts, rank)) {
    if (joined <= dim) order.push_back(joined);
    if (joined >= dim) order.push_back(joined + 1);
  }
  return {std::move(sizes), std::move(order)};
}

Exprs block_diagonal(Site& /*site*/, const Tensors& blocks) {
  Expr rows;
  Expr columns;
  for (const Tensor& block : blocks) {
    rows = rows + (block.rank() == 2 ? block.size(0) : 1);
    columns = columns + block.size(-1);
  }
  return {rows, columns};
}

/// `padding` has two numbers per dimension, from the last one. `check` is given a size and its two.
Result padded(Site& site, const Tensor& x, const Exprs& padding,
              c10::function_ref<void(const Expr&, const Expr&, const Expr&)> check) {
  Result result = same_format(site, x);
  for (int64_t i = 0; 2 * i < std::ssize(padding); ++i) {
    Expr& size = result.sizes[x.wrap(-1 - i)];
    check(size, padding[2 * i], padding.at(2 * i + 1));
    size = site.require_size(size + padding[2 * i] + padding[2 * i + 1]);
  }
  return result;
}

Result constant_pad(Site& site, const Tensor& x, const Exprs& padding) {
  Expr widest;
  Result result = padded(site, x, padding, [&](const Expr& size, const Expr& before, const Expr& after) {
    site.require_at_most(0, size + sym::min(before, 0) + sym::min(after, 0));
    widest = sym::max(widest, sym::max(before, after));
  });
  // If it only crops, it is a copy of a view.
  const Order order = order_of(site, x);
  if (order != result.order && !site.scope().less(0, widest)) result.order = order;
  return result;
}

Result reflection_pad(Site& site, const Tensor& x, const Exprs& padding) {
  return padded(site, x, padding, [&](const Expr& size, const Expr& before, const Expr& after) {
    site.require_at_most(sym::max(before, after) + 1, size);
  });
}

Result replication_pad(Site& site, const Tensor& x, const Exprs& padding) {
  return padded(site, x, padding, [](const Expr&, const Expr&, const Expr&) {});
}

Exprs repeat(Site& site, const Tensor& x, const Exprs& counts) {
  Exprs sizes = site.require_sizes(counts);
  for (int back = 1; back <= x.rank(); ++back) {
    Expr& size = sizes.at(sizes.size() - back);
    size = size * x.size(-back);
  }
  return sizes;
}

Result rotate(Site& site, const Tensor& x, int64_t quarter_turns, const Ints& dims) {
  if (quarter_turns % 4 == 0) return x.sizes;
  return same_layout(site, quarter_turns % 2 == 0 ? x : x.transposed(dims.at(0), dims.at(1)));
}

Result roll(Site& site, const Tensor& x, const Exprs& /*shifts*/, const Ints& dims) {
  return dims.empty() ? x.sizes : same_format(site, x);
}

Exprs embed_diagonal(Site& /*site*/, const Tensor& x, int64_t offset, int64_t row_dim, int64_t column_dim) {
  const auto [first, second] = std::minmax({wrap_dim(row_dim, x.rank() + 1), wrap_dim(column_dim, x.rank() + 1)});
  Exprs sizes = x.sizes_ending(1, {});
  for (const int dim : {first, second}) sizes.insert(sizes.begin() + dim, x.size(-1) + std::abs(offset));
  return sizes;
}

Result pixel_shuffle(Site& site, const Tensor& x, int64_t factor) {
  const Expr channels = site.require_multiple(x.size(-3), factor * factor);
  return {x.sizes_ending(3, {channels, x.size(-2) * factor, x.size(-1) * factor}), format_of(site, x)};
}

Result pixel_unshuffle(Site& site, const Tensor& x, int64_t factor) {
  const Expr height = site.require_multiple(x.size(-2), factor);
  const Expr width = site.require_multiple(x.size(-1), factor);
  return {x.sizes_ending(3, {x.size(-3) * factor * factor, height, width}), format_of(site, x)};
}

Result channel_shuffle(Site& site, const Tensor& x, const Expr& groups) {
  site.require_multiple(x.size(1), groups);
  return same_format(site, x);
}

}  // namespace

void add_rearrangements(Table& table) {
  table.add("cat", cat);
  table.add("stack", stack);
  table.add("block_diag", block_diagonal);
  table.add("constant_pad_nd", constant_pad);
  table.add("reflection_pad1d reflection_pad2d reflection_pad3d", reflection_pad);
  table.add("replication_pad1d replication_pad2d replication_pad3d", replication_pad);
  table.add("repeat", repeat);
  table.add("flip", same_layout);
  table.add("rot90", rotate);
  table.add("roll", roll);
  table.add("tril triu", same_sizes);
  table.add("diag_embed", embed_diagonal);
  table.add("pixel_shuffle", pixel_shuffle);
  table.add("pixel_unshuffle", pixel_unshuffle);
  table.add("channel_shuffle", channel_shuffle);
}

}  // namespace fusee::sizes
