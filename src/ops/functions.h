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

/// `a * b + c`, rounded once. `a` is a tensor.
Value multiply_add(Value a, Value b, Value c);
/// `x * factor`, with no node for a factor of one.
Value scaled(Value x, const Scalar& factor);
/// With eager's special exponents: 0.5 is a square root, which differs from `pow` at -0.0 and -inf.
Value power(Value x, const Scalar& exponent);
/// Python's `//`. For integers it requires a divisor other than zero.
Value floor_divide(Value a, Value b);
/// Requires that an integer divisor is nowhere zero, and gives it back.
Value divisor(Value b);
/// A number or a 0-dim tensor as an element of `dtype`. It declines a tensor that might not fit: eager checks.
Value fill_value(Value value, ScalarType dtype);

}  // namespace fusee::ops
