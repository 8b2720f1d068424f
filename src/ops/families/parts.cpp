// The functional forms of views: `*_copy` reads a part of a tensor, and `*_scatter` replaces one.
// Their gradients are written as reads of the part, with zeros around it, so that they fuse with what follows.
#include <algorithm>

#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

/// Counted from the front.
Expr position_in(Value x, int64_t dim, const Expr& index) {
  return Scalar(x.graph(), index) < 0 ? x.size(dim) + index : index;
}

Expr slice_start(Value x, int64_t dim, const Expr& start) { return sym::max(position_in(x, dim, start), 0); }

// Each of these gives the map from a part of x, which has `sizes`, into x.

Exprs slice_map(Value x, const Exprs& sizes, int64_t dim, const Expr& start, const Expr& step) {
  Exprs map = axes(sizes);
  map[x.wrap(dim)] = map[x.wrap(dim)] * step + slice_start(x, dim, start);
  return map;
}

Exprs select_map(Value x, const Exprs& sizes, int64_t dim, const Expr& index) {
  Exprs map = axes(sizes);
  map.insert(map.begin() + x.wrap(dim), position_in(x, dim, index));
  return map;
}

Exprs diagonal_map(Value x, const Exprs& sizes, int64_t offset, int64_t row_dim, int64_t column_dim) {
  Exprs map = axes(sizes);
  const Expr step = map.back();
  map.pop_back();
  const auto [first, second] = std::minmax({x.wrap(row_dim), x.wrap(column_dim)});
  map.insert(map.begin() + first, step);
  map.insert(map.begin() + second, step);
  Expr& shifted = map[x.wrap(offset < 0 ? row_dim : column_dim)];
  shifted = shifted + std::abs(offset);
  return map;
}

Value permute(const Site& site, Value x, const Ints& order) {
  const Exprs at = axes(site.result().sizes);
  Exprs map(at.size());
  for (size_t axis = 0; axis < at.size(); ++axis) map[x.wrap(order[axis])] = at[axis];
  return remap(x, site.result().sizes, std::move(map));
}

Value unfold(const Site& site, Value x, int64_t dim, int64_t /*size*/, int64_t step) {
  Exprs map = axes(site.result().sizes);
  if (x.rank() > 0) map[x.wrap(dim)] = map[x.wrap(dim)] * step + map.back();
  map.pop_back();
  return remap(x, site.result().sizes, std::move(map));
}

Values split(Value x, const Exprs& lengths, int64_t dim) {
  Values parts;
  Expr start;
  for (const Expr& length : lengths) {
    parts.push_back(narrow(x, dim, start, length));
    start = start + length;
  }
  return parts;
}

Values unbind(Value x, int64_t dim) {
  Values parts = split(x, Exprs(Scalar(x.graph(), x.size(dim)).pin(), 1), dim);
  for (Value& part : parts) part = squeeze(part, std::array{x.wrap(dim)});
  return parts;
}

void add_part_reads(Table& table) {
  table.add("view_copy squeeze_copy squeeze_copy.dim squeeze_copy.dims unsqueeze_copy",
            [](const Site& site, Value x) { return reshape(x, site.result().sizes); });
  table.add("expand_copy", [](const Site& site, Value x) { return expand(x, site.result().sizes); });
  table.add("t_copy", [](Value x) { return transpose(x, 0, -1); });
  table.add("transpose_copy.int", transpose);
  table.add("permute_copy", permute);
  table.add("unfold_copy", unfold);
  table.add("split_with_sizes_copy", split);
  table.add("unbind_copy.int", unbind);
  table.add("narrow_copy", [](Value x, int64_t dim, const Expr& start, const Expr& length) {
    return narrow(x, dim, position_in(x, dim, start), length);
  });
  table.add("diagonal_copy", [](const Site& site, Value x, int64_t offset, int64_t row_dim, int64_t column_dim) {
    return remap(x, site.result().sizes, diagonal_map(x, site.result().sizes, offset, row_dim, column_dim));
  });
}

Value replace_part(Value x, Value part, const Exprs& map) { return scatter(x, Selection(part.sizes(), map), part); }

void add_part_writes(Table& table) {
  table.add("slice_scatter", [](Value x, Value part, int64_t dim, const std::optional<Expr>& start,
                                const std::optional<Expr>& /*end*/, const Expr& step) {
    return replace_part(x, part, slice_map(x, part.sizes(), dim, start.value_or(0), step));
  });
  table.add("select_scatter", [](Value x, Value part, int64_t dim, const Expr& index) {
    return replace_part(x, part, select_map(x, part.sizes(), dim, index));
  });
  table.add("diagonal_scatter", [](Value x, Value part, int64_t offset, int64_t row_dim, int64_t column_dim) {
    return replace_part(x, part, diagonal_map(x, part.sizes(), offset, row_dim, column_dim));
  });
}

Value slice_backward(const Site& site, Value grad, const Exprs& /*sizes*/, int64_t dim, const Expr& start,
                     const Expr& /*end*/, const Expr& step) {
  const Value zeros = site.filled(0);
  Exprs map = axes(zeros.sizes());
  const Expr distance = map[zeros.wrap(dim)] - slice_start(zeros, dim, start);
  map[zeros.wrap(dim)] = sym::floor_div(distance, step);
  const Value spread = pad(grad, zeros.sizes(), std::move(map), 0);
  return step == 1 ? spread : where(iota(site.graph(), zeros.sizes(), sym::mod(distance, step)) == 0, spread, 0);
}

Value select_backward(const Site& site, Value grad, const Exprs& /*sizes*/, int64_t dim, const Expr& index) {
  const Value zeros = site.filled(0);
  return where(coordinate(zeros, dim) == position_in(zeros, dim, index), unsqueeze(grad, dim), 0);
}

/// Lays windows over `length` elements, `step` apart from `start` on, and sums where they overlap. The windows are
/// counted along `dim`, and run along the last dimension, which goes.
Value overlay(Value windows, int dim, const Expr& length, int64_t start, int64_t step) {
  Exprs sizes = windows.sizes();
  sizes[dim] = length;
  // From here on it counts the windows that may hold an element, from the last one back.
  sizes.back() = sym::ceil_div(sizes.back(), step);
  Exprs map = axes(sizes);
  const Expr place = map[dim] - start;
  map[dim] = sym::floor_div(place, step) - map.back();
  map.back() = sym::mod(place, step) + map.back() * step;
  const Dims last{windows.rank() - 1};
  return squeeze(sum(pad(windows, std::move(sizes), std::move(map), 0), last), last);
}

Value unfold_backward(const Site& site, Value grad, const Exprs& sizes, int64_t given, int64_t size, int64_t step) {
  decline_unless(!sizes.empty() && size > 0);
  const int dim = site.filled(0).wrap(given);
  return overlay(grad, dim, site.result().sizes[dim], 0, step);
}

/// `F.fold`, which is the gradient of `F.unfold`.
Value columns_to_image(const Site& site, Value columns, const Exprs& image, const Ints& kernel, const Ints& dilation,
                       const Ints& padding, const Ints& stride) {
  decline_unless(columns.is_float() && dilation == Ints{1, 1} && kernel.size() == 2 && padding.size() == 2 &&
                 stride.size() == 2);
  const auto count = [&](int i) { return sym::floor_div(image[i] + 2 * padding[i] - kernel[i], stride[i]) + 1; };
  Exprs sizes = site.result().sizes;
  const int row = static_cast<int>(sizes.size()) - 2;
  sizes.resize(row);
  sizes.insert(sizes.end(), {kernel[0], kernel[1], count(0), count(1)});
  const Value windows = transpose(transpose(reshape(columns.widened(), sizes), -4, -2), -3, -1);
  return overlay(overlay(windows, row + 1, image[1], -padding[1], stride[1]), row, image[0], -padding[0], stride[0]);
}

}  // namespace

void add_parts(Table& table) {
  table.add("slice_backward", slice_backward);
  table.add("select_backward", select_backward);
  table.add("unfold_backward", unfold_backward);
  table.add("col2im", columns_to_image);
  add_part_reads(table);
  add_part_writes(table);
}

}  // namespace fusee::ops
