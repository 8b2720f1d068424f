// Pointwise functions that several families share.
#pragma once

#include "ops/value.h"

namespace fusee::ops {

inline Value is_nan(Value x) { return x != x; }  // NOLINT(misc-redundant-expression)
inline Value square(Value x) { return x * x; }
inline Value rsqrt(Value x) { return 1 / sqrt(x); }
inline Value sigmoid(Value x) { return 1 / (1 + exp(-x)); }
/// `log(sigmoid(x))`, without its overflow.
inline Value log_sigmoid(Value x) { return minimum(x, 0) - log1p(exp(-abs(x))); }

/// As eager clamps by a number: x stays when it is NaN or equal to the bound, so that -0.0 keeps its sign.
inline Value at_least(Value x, Value low) { return where(x < low, low, x); }
inline Value at_most(Value x, Value high) { return where(x > high, high, x); }
inline Value clamp(Value x, Value low, Value high) { return at_most(at_least(x, low), high); }

/// The `clamp` operator, for bounds that are numbers. It computes in `dtype`, and a NaN among them gives NaN.
Value clamp_by_numbers(Value x, const std::optional<Scalar>& low, const std::optional<Scalar>& high, ScalarType dtype);

/// `a * b + c`, rounded once. `a` is a tensor.
Value multiply_add(Value a, Value b, Value c);
/// `x * factor`, with no node for a constant one.
Value scaled(Value x, const Scalar& factor);
/// `lerp`. It starts from the nearer end, so that weights of zero and one give the ends exactly.
Value interpolate(Value start, Value end, Value weight);
/// Python's `//`. For integers it requires a divisor other than zero.
Value floor_divide(Value a, Value b);
/// Requires that no integer in `a` is divided by zero, and gives `b` back.
Value divisor(Value a, Value b);

}  // namespace fusee::ops
