// Operations that combine many elements into one. The reduced dimensions stay, with size one.
#pragma once

#include "ops/value.h"

namespace fusee::ops {

/// Ascending, and counted from the front.
using Dims = std::vector<int>;

/// The dimensions that a `dim` argument names: all of them if it is empty. A 0-dim tensor has none.
Dims dims_of(Value x, std::span<const int64_t> dims = {});
Dims dims_of(Value x, int64_t dim);
/// `first` and all that follow it.
Dims dims_from(Value x, int first);
/// How many elements go into each result.
Expr extent(Value x, const Dims& dims);

/// The number that changes nothing when Add, Mul, Min or Max combines it with an element of `dtype`.
Value neutral(Op op, ScalarType dtype);
/// Half types are accumulated in float.
Value reduce(Op op, Value x, const Dims& dims);

inline Value sum(Value x, const Dims& dims) { return reduce(Op::Add, x, dims); }
inline Value mean(Value x, const Dims& dims) { return sum(x, dims) / extent(x, dims); }
/// The vector norm of any order, zero and the infinities included.
Value norm(Value x, const Scalar& order, const Dims& dims);

/// `a @ b + c` in float32 or float64. a and b have the same leading sizes, and c broadcasts.
Value matmul(Value a, Value b, std::optional<Value> c);

}  // namespace fusee::ops
