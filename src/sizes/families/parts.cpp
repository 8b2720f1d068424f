// Views of a part of a tensor, their gradients, and the `*_scatter` operators that replace a part.
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

using OptionalExpr = std::optional<Expr>;

/// `length` elements of `dim`, from `start`.
Tensor part(Tensor x, int64_t dim, const Expr& start, const Expr& length) {
  x.offset = x.offset + start * x.stride(dim);
  x.sizes = x.sizes_with(dim, length);
  return x;
}

/// Where a slice ends, though it may lie before the first element. "No end" arrives as the largest int64.
Expr slice_end(const Site& site, const OptionalExpr& end, const Expr& size) {
  if (!end || end->bounds().lo >= sym::kSizeBounds.hi) return size;
  return site.scope().less(*end, 0) ? size + *end : sym::min(site.scope().resolve(*end), size);
}

Tensor slice(Site& site, const Tensor& x, int64_t dim, const OptionalExpr& given_start, const OptionalExpr& given_end,
             const Expr& step) {
  site.require_at_most(1, step);
  const Expr size = x.size(dim);
  const Expr start = given_start.value_or(0);
  const Expr end = slice_end(site, given_end, size);
  // The length clamps each end on one side only, so that x[1:] and x[:-1] get the same expression.
  const bool counts_back = site.scope().less(start, 0);
  const Expr length = sym::max(counts_back ? sym::min(end, end - size - start) : end - start, 0);
  Tensor view = part(x, dim, counts_back ? sym::max(size + start, 0) : sym::min(start, size), 0);
  view.sizes[x.wrap(dim)] = sym::ceil_div(length, site.scope().resolve(step));
  view.strides[x.wrap(dim)] = x.stride(dim) * step;
  return view;
}

Tensor narrow(Site& site, const Tensor& x, int64_t dim, const Expr& given, const Expr& length) {
  const Expr start = site.scope().less(given, 0) ? given + x.size(dim) : given;
  site.require_at_most(0, start);
  site.require_at_most(start + site.require_size(length), x.size(dim));
  return part(x, dim, start, length);
}

Tensor without(Tensor x, int64_t dim) {
  x.erase(x.wrap(dim));
  return x;
}

Tensor select(Site& site, const Tensor& x, int64_t dim, const Expr& index) {
  return without(narrow(site, x, dim, index, 1), dim);
}

Tensor diagonal(Site& /*site*/, Tensor x, int64_t offset, int64_t row_dim, int64_t column_dim) {
  const int shifted = x.wrap(offset < 0 ? row_dim : column_dim);
  const int other = x.wrap(offset < 0 ? column_dim : row_dim);
  const Expr length = sym::max(sym::min(x.size(other), x.size(shifted) - std::abs(offset)), 0);
  x.offset = x.offset + std::abs(offset) * x.stride(shifted);
  x.insert(x.rank(), length, x.stride(shifted) + x.stride(other));
  x.erase(std::max(shifted, other));
  x.erase(std::min(shifted, other));
  return x;
}

Tensor unfold(Site& site, const Tensor& x, int64_t dim, int64_t size, int64_t step) {
  site.require_at_most(size, x.size(dim));
  Tensor view = part(x, dim, 0, sym::floor_div(x.size(dim) - size, step) + 1);
  if (x.rank() > 0) view.strides[x.wrap(dim)] = x.stride(dim) * step;
  view.insert(x.rank(), size, x.stride(dim));
  return view;
}

Results split_with_sizes(Site& site, const Tensor& x, const Exprs& lengths, int64_t dim) {
  Results parts;
  Expr start;
  for (const Expr& length : site.require_sizes(lengths)) {
    parts.emplace_back(part(x, dim, start, length));
    start = start + length;
  }
  site.require_equal(start, x.size(dim));
  return parts;
}

/// The function has got a list, so the number of parts must stay.
Results split(Site& site, const Tensor& x, const Expr& length, int64_t dim) {
  Exprs lengths(site.results().size(), length);
  lengths.back() = x.size(dim) - length * (std::ssize(lengths) - 1);
  site.require_at_most(lengths.size() > 1 ? 1 : 0, lengths.back());
  site.require_at_most(lengths.back(), length);
  return split_with_sizes(site, x, lengths, dim);
}

Results unbind(Site& site, const Tensor& x, int64_t dim) {
  const int64_t count = site.scope().pin(x.size(dim));
  Results parts;
  for (int64_t index = 0; index < count; ++index) parts.emplace_back(without(part(x, dim, index, 1), dim));
  return parts;
}

Result replacing(Site& site, const Tensor& x, const Tensor& replaced, const Tensor& source) {
  pin_unless(x.span() == x.numel(), "copies the gaps of its operand too");
  site.require_equal(replaced.sizes, source.sizes);
  return same_layout(site, x);
}

void add_part_writes(Table& table) {
  table.add("slice_scatter", [](Site& site, const Tensor& x, const Tensor& source, int64_t dim,
                                const OptionalExpr& start, const OptionalExpr& end, const Expr& step) {
    return replacing(site, x, slice(site, x, dim, start, end, step), source);
  });
  table.add("select_scatter", [](Site& site, const Tensor& x, const Tensor& source, int64_t dim, const Expr& index) {
    return replacing(site, x, select(site, x, dim, index), source);
  });
  table.add("diagonal_scatter",
            [](Site& site, const Tensor& x, const Tensor& source, int64_t offset, int64_t row_dim, int64_t column_dim) {
              return replacing(site, x, diagonal(site, x, offset, row_dim, column_dim), source);
            });
}

/// What the gradient of a view tells of the tensor that the view was taken of.
Tensor viewed(const Site& site, const Exprs& sizes) {
  return {{graph::Type::contiguous(c10::kFloat, site.require_sizes(sizes)), 0}};
}

void add_part_gradients(Table& table) {
  table.add("slice_backward", [](Site& site, const Tensor& grad, const Exprs& sizes, int64_t dim, const Expr& start,
                                 const Expr& end, const Expr& step) {
    site.require_equal(grad.sizes, slice(site, viewed(site, sizes), dim, start, end, step).sizes);
    return sizes;
  });
  table.add("select_backward", [](Site& site, const Tensor& grad, const Exprs& sizes, int64_t dim, const Expr& index) {
    site.require_equal(grad.sizes, select(site, viewed(site, sizes), dim, index).sizes);
    return sizes;
  });
  table.add("diagonal_backward", [](Site& site, const Tensor& grad, const Exprs& sizes, int64_t offset, int64_t row_dim,
                                    int64_t column_dim) {
    site.require_equal(grad.sizes, diagonal(site, viewed(site, sizes), offset, row_dim, column_dim).sizes);
    return sizes;
  });
  table.add("unfold_backward",
            [](Site& site, const Tensor& grad, const Exprs& sizes, int64_t dim, int64_t size, int64_t step) {
              site.require_equal(grad.sizes, unfold(site, viewed(site, sizes), dim, size, step).sizes);
              return sizes;
            });
}

}  // namespace

void add_parts(Table& table) {
  add_part_gradients(table);
  add_part_writes(table);
  table.view("slice.Tensor", slice);
  table.view("select.int", select);
  table.view("diagonal", diagonal);
  table.view("unfold", unfold);
  table.view("split.Tensor unsafe_split.Tensor", split);
  table.view("split_with_sizes unsafe_split_with_sizes", split_with_sizes);
  table.view("unbind.int", unbind);
  table.add("narrow_copy", [](Site& site, const Tensor& x, int64_t dim, const Expr& start, const Expr& length) {
    return narrow(site, x, dim, start, length).sizes;
  });
}

}  // namespace fusee::sizes
