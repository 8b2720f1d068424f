// Operators that copy elements to places known before the data is.
#include <algorithm>

#include "ops/limits.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

/// Each part is converted straight to the dtype of the result, as in eager.
Value join(const Site& site, Values parts, int64_t dim) {
  if (site.result().numel() == 0) return site.filled(0);
  for (Value& part : parts) part = part.to(site.result().dtype);
  return cat(parts, dim);
}

Value stack(const Site& site, Values parts, int64_t dim) {
  for (Value& part : parts) part = unsqueeze(part, dim);
  return join(site, std::move(parts), dim);
}

/// The coordinates in the input of each element of a padded result. `padding` starts at the last dimension.
Exprs unpadded(const Site& site, const Exprs& padding) {
  Exprs map = axes(site.result().sizes);
  for (size_t i = 0; i < padding.size() / 2; ++i) map[map.size() - 1 - i] = map[map.size() - 1 - i] - padding[2 * i];
  return map;
}

Expr nearest_edge(const Expr& at, const Expr& last) { return sym::min(sym::max(at, 0), last); }

Expr reflected(const Expr& at, const Expr& last) {
  const Expr mirrored = sym::max(at, -at);
  return nearest_edge(sym::min(mirrored, 2 * last - mirrored), last);
}

template <Expr (*kBringInside)(const Expr&, const Expr&)>
Value pad_from_inside(const Site& site, Value x, const Exprs& padding) {
  Exprs map = unpadded(site, padding);
  for (int dim = x.rank() - static_cast<int>(padding.size() / 2); dim < x.rank(); ++dim) {
    map[dim] = kBringInside(map[dim], x.size(dim) - 1);
  }
  return remap(x, site.result().sizes, std::move(map));
}

/// One dimension of a gradient, with the margins that are to be folded back into the `size` elements between them.
struct Margins {
  Value grad;
  int dim;
  Expr before;
  Expr size;

  Expr place() const { return Expr::index(dim, size); }
  Exprs inner_sizes() const {
    Exprs sizes = grad.sizes();
    sizes[dim] = size;
    return sizes;
  }
  /// What lies at `at`, counted from the first inner element; zero past the margins.
  Value read(const Expr& at) const {
    Exprs map = axes(inner_sizes());
    map[dim] = before + at;
    return pad(grad, inner_sizes(), std::move(map), 0);
  }
  Value is_at(const Expr& at) const { return iota(grad.graph(), inner_sizes(), place()) == at; }
};

Value fold_reflections(const Margins& margins) {
  const Expr place = margins.place();
  const Expr last = margins.size - 1;
  return where(margins.is_at(0), 0, margins.read(-place)) + margins.read(place) +
         where(margins.is_at(last), 0, margins.read(2 * last - place));
}

Value fold_replicas(const Margins& margins) {
  const auto& [grad, dim, before, size] = margins;
  const Expr after = grad.size(dim) - before - size;
  decline_unless(Scalar(grad.graph(), sym::min(before, after)) >= 0);
  return where(margins.is_at(0), sum(narrow(grad, dim, 0, before), {dim}), 0) + margins.read(margins.place()) +
         where(margins.is_at(size - 1), sum(narrow(grad, dim, before + size, after), {dim}), 0);
}

template <Value (*kFold)(const Margins&)>
Value pad_from_inside_backward(Value grad, Value x, const Exprs& padding) {
  Value total = grad.widened();
  for (size_t i = 0; i < padding.size() / 2; ++i) {
    const int dim = x.rank() - 1 - static_cast<int>(i);
    total = kFold({total, dim, padding[2 * i], x.size(dim)});
  }
  return total;
}

Value flip(Value x, const Ints& dims) {
  if (x.rank() == 0) return x;
  Exprs map = axes(x.sizes());
  for (const int64_t dim : dims) map[x.wrap(dim)] = x.size(dim) - 1 - map[x.wrap(dim)];
  return remap(x, x.sizes(), std::move(map));
}

Value rotate(Value x, int64_t quarter_turns, const Ints& dims) {
  for (int64_t turn = 0; turn < (quarter_turns & 3); ++turn) x = transpose(flip(x, {dims[1]}), dims[0], dims[1]);
  return x;
}

/// How many elements go round the end. Most shifts are short, and then it takes no remainder to say.
Expr rolled_over(Value x, int64_t dim, const Expr& shift) {
  const Expr size = x.size(dim);
  const Scalar distance(x.graph(), shift);
  if (distance >= size || distance <= -size) return sym::mod(shift, size);
  return distance < 0 ? size + shift : shift;
}

Value roll(Value x, const Exprs& shifts, const Ints& dims) {
  if (x.is_empty() || x.rank() == 0) return x;
  if (dims.empty()) return reshape(roll(reshape(x, {x.numel()}), shifts, {0}), x.sizes());
  // Two slices are each read in a run, where a remainder in the index would make a gather of it.
  for (size_t i = 0; i < dims.size(); ++i) {
    const Expr moved = rolled_over(x, dims[i], shifts[i]);
    if (Scalar(x.graph(), moved) == 0) continue;
    const Expr rest = x.size(dims[i]) - moved;
    x = cat(std::array{narrow(x, dims[i], rest, moved), narrow(x, dims[i], 0, rest)}, dims[i]);
  }
  return x;
}

Value repeat(const Site& site, Value x) {
  if (site.result().numel() == 0) return site.filled(0);
  Exprs map = axes(site.result().sizes);
  map.erase(map.begin(), map.end() - x.rank());
  for (int dim = 0; dim < x.rank(); ++dim) map[dim] = sym::mod(map[dim], x.size(dim));
  return remap(x, site.result().sizes, std::move(map));
}

/// Which diagonal each element of a batch of matrices lies on.
Value diagonal_number(Value x) {
  const Exprs at = axes(x.sizes());
  return iota(x.graph(), x.sizes(), at.back() - at[at.size() - 2]);
}

Value embed_diagonal(const Site& site, Value x, int64_t offset, int64_t row_dim, int64_t column_dim) {
  Value zeros = site.filled(0);
  if (x.is_empty()) return zeros;
  const int row = zeros.wrap(row_dim);
  const int column = zeros.wrap(column_dim);
  const Exprs at = axes(zeros.sizes());
  Exprs map = at;
  map.erase(map.begin() + std::max(row, column));
  map.erase(map.begin() + std::min(row, column));
  map.push_back(at[offset >= 0 ? row : column]);
  return where(iota(x.graph(), zeros.sizes(), at[column] - at[row]) == offset, pad(x, zeros.sizes(), map, 0), 0);
}

Value block_diagonal(const Site& site, const Values& blocks) {
  if (site.result().numel() == 0) return site.filled(0);
  Values bands;
  Expr column;
  for (const Value& given : blocks) {
    const Value block = given.rank() == 2 ? given : reshape(given, {1, given.numel()});
    const Exprs sizes{block.size(0), site.result().sizes[1]};
    const Exprs at = axes(sizes);
    bands.push_back(pad(block, sizes, {at[0], at[1] - column}, 0));
    column = column + block.size(1);
  }
  return join(site, std::move(bands), 0);
}

/// Reads x through a map of its last three coordinates: channel, row and column.
Value remap_pixels(const Site& site, Value x, c10::function_ref<Exprs(const Expr&, const Expr&, const Expr&)> source) {
  Exprs map = axes(site.result().sizes);
  const auto pixel = map.end() - 3;
  std::ranges::copy(source(pixel[0], pixel[1], pixel[2]), pixel);
  return remap(x, site.result().sizes, std::move(map));
}

Value pixel_shuffle(const Site& site, Value x, int64_t factor) {
  return remap_pixels(site, x, [&](const Expr& channel, const Expr& row, const Expr& column) {
    return Exprs{(channel * factor + sym::mod(row, factor)) * factor + sym::mod(column, factor),
                 sym::floor_div(row, factor), sym::floor_div(column, factor)};
  });
}

Value pixel_unshuffle(const Site& site, Value x, int64_t factor) {
  return remap_pixels(site, x, [&](const Expr& channel, const Expr& row, const Expr& column) {
    return Exprs{sym::floor_div(channel, factor * factor),
                 row * factor + sym::mod(sym::floor_div(channel, factor), factor),
                 column * factor + sym::mod(channel, factor)};
  });
}

Value channel_shuffle(Value x, const Expr& groups) {
  Exprs map = axes(x.sizes());
  map[1] = sym::mod(map[1], groups) * sym::floor_div(x.size(1), groups) + sym::floor_div(map[1], groups);
  return remap(x, x.sizes(), std::move(map));
}

void add_padding(Table& table) {
  table.add("constant_pad_nd", [](const Site& site, Value x, const Exprs& padding, const Scalar& value) {
    return pad(x, site.result().sizes, unpadded(site, padding), fitting(value, x.dtype()));
  });
  table.add("reflection_pad1d reflection_pad2d reflection_pad3d", pad_from_inside<reflected>);
  table.add("replication_pad1d replication_pad2d replication_pad3d", pad_from_inside<nearest_edge>);
  table.add("reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward",
            pad_from_inside_backward<fold_reflections>);
  table.add("replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward",
            pad_from_inside_backward<fold_replicas>);
}

}  // namespace

void add_rearrangements(Table& table) {
  add_padding(table);
  table.add("cat", join);
  table.add("stack", stack);
  table.add("block_diag", block_diagonal);
  table.add("flip", flip);
  table.add("rot90", rotate);
  table.add("roll", roll);
  table.add("repeat", repeat);
  table.add("tril", [](Value x, const Expr& diagonal) { return where(diagonal_number(x) <= diagonal, x, 0); });
  table.add("triu", [](Value x, const Expr& diagonal) { return where(diagonal_number(x) >= diagonal, x, 0); });
  table.add("diag_embed", embed_diagonal);
  table.add("diagonal_backward",
            [](const Site& site, Value grad, const Exprs& /*sizes*/, int64_t offset, int64_t row_dim,
               int64_t column_dim) { return embed_diagonal(site, grad, offset, row_dim, column_dim); });
  table.add("pixel_shuffle", pixel_shuffle);
  table.add("pixel_unshuffle", pixel_unshuffle);
  table.add("channel_shuffle", channel_shuffle);
}

}  // namespace fusee::ops
