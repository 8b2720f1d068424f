// Operations that move elements and compute nothing. They cost index arithmetic, not memory.
//
// A `map` is written over `axes(sizes)`, and holds a coordinate for each dimension of x.
#pragma once

#include <variant>

#include "ops/value.h"

namespace fusee::ops {

using graph::axes;

/// `x[map]`, where the map stays within x.
Value remap(Value x, Exprs sizes, Exprs map);
/// `x[map]` where the map is within x, and the number `fill` elsewhere.
Value pad(Value x, Exprs sizes, Exprs map, Value fill);
/// A contiguous piece of the memory of x, which is a copy. Unlike a remap, it makes x keep its strides.
Value view(Value x, Exprs sizes, Expr offset);
/// Parts of one dtype; the empty ones, of any rank, are skipped. One at least must have elements.
Value cat(std::span<const Value> parts, int64_t dim);
/// `position` at each element, as int64. The dimensions that it does not depend on have size one.
Value iota(graph::Graph& graph, Exprs sizes, const Expr& position);
/// The coordinate along `dim` of each element of x; it broadcasts to x.
Value coordinate(Value x, int64_t dim);

Value expand(Value x, const Exprs& sizes);
Value reshape(Value x, const Exprs& sizes);
Value unsqueeze(Value x, int64_t dim);
/// Drops `dims` (ascending), which have size one.
Value squeeze(Value x, std::span<const int> dims);
Value transpose(Value x, int64_t a, int64_t b);
Value narrow(Value x, int64_t dim, const Expr& start, const Expr& length);
/// The vector x along dimension `dim` of `rank` dimensions, so that it broadcasts over the others.
Value along(Value x, int dim, int rank);
/// Gives a 0-dim tensor the one dimension that eager pretends it has.
Value with_a_dim(Value x);

/// The row-major number of the element at `position`, and the reverse. The element exists.
Expr flatten(std::span<const Expr> position, std::span<const Expr> sizes);
Exprs unflatten(const Expr& flat, std::span<const Expr> sizes);

/// Some elements of a tensor, arranged as a tensor of `sizes`.
struct Selection {
  /// An expression over `axes(sizes)`, or an int64 tensor that broadcasts to `sizes`. Bad indices are clamped.
  using Coordinate = std::variant<Expr, Value>;

  Selection(Exprs sizes, const Exprs& map) : sizes(std::move(sizes)), at(map.begin(), map.end()) {}

  Exprs sizes;
  std::vector<Coordinate> at;
};

Value gather(Value x, const Selection& selection);
/// `base`, with `source` (which broadcasts) stored into the selection in order, or combined with it by `op`.
Value scatter(Value base, const Selection& selection, Value source, Op op = Op::Cast);

}  // namespace fusee::ops
