#include "ops/functions.h"

#include <cmath>

namespace fusee::ops {
namespace {

/// Up to here a float power is a few multiplications, which lose less than 4 ULP between them.
constexpr double kMaxMultipliedExponent = 8;

Value power_by_squaring(Value x, int64_t exponent) {
  if (exponent == 1) return x;
  return exponent % 2 == 0 ? square(power_by_squaring(x, exponent / 2)) : power_by_squaring(x, exponent - 1) * x;
}

}  // namespace

Value multiply_add(Value a, Value b, Value c) { return a.is_float() ? apply(Op::Fma, {a, b, c}) : a * b + c; }

Value scaled(Value x, const Scalar& factor) { return factor.toDouble() == 1 ? x : x * factor; }

Value power(Value x, const Scalar& exponent) {
  const double n = exponent.toDouble();
  if (n == 0) return full(x.graph(), graph::Type::contiguous(x.dtype(), x.sizes()), 1);
  if (!x.is_float()) {
    decline_unless(n > 0);
    return power_by_squaring(x, exponent.toLong());
  }
  if (n == 0.5) return sqrt(x);
  if (n == -0.5) return rsqrt(x);
  if (n == -1) return 1 / x;
  if (n == -2) return 1 / square(x);
  if (n > 0 && n <= kMaxMultipliedExponent && n == std::floor(n)) return power_by_squaring(x, static_cast<int64_t>(n));
  return apply(Op::Pow, {x, exponent});
}

Value floor_divide(Value a, Value b) {
  const auto overshoots = [&](Value rest) { return (rest != 0) & ((rest < 0) != (b < 0)); };
  const Value quotient = a / divisor(b);
  if (!a.is_float()) return quotient - overshoots(a - quotient * b).to(a.dtype());

  // The rounded quotient may reach the next whole number. With the exact remainder taken off first, it cannot.
  const Value rest = apply(Op::Rem, {a, b});
  const Value near = (a - rest) / b - overshoots(rest).to(a.dtype());
  const Value below = floor(near);
  const Value whole = where(near - below > 0.5, below + 1, below);
  return where(b == 0, quotient, where(near == 0, copysign(0, quotient), whole));
}

Value divisor(Value b) {
  if (!b.is_float()) require(b != 0);
  return b;
}

Value fill_value(Value value, ScalarType dtype) {
  decline_unless(value.is_number() || value.dtype() == dtype ||
                 (dtype != c10::kHalf && c10::promoteTypes(value.dtype(), dtype) == dtype));
  return value.to(dtype);
}

}  // namespace fusee::ops
