#include "ops/functions.h"

#include "ops/limits.h"

namespace fusee::ops {

Value clamp_by_numbers(Value x, const std::optional<Scalar>& low, const std::optional<Scalar>& high, ScalarType dtype) {
  x = x.to(dtype).widened();
  if ((low && is_nan(*low)) || (high && is_nan(*high))) {
    return full(x.graph(), graph::Type::contiguous(dtype, x.sizes()), fitting(kNaN, dtype));
  }
  // What a negative bound does to an unsigned type depends on torch's version.
  decline_unless(c10::isSignedType(dtype) || ((!low || *low >= 0) && (!high || *high >= 0)));
  if (low) x = at_least(x, fill_value(*low, dtype).widened());
  if (high) x = at_most(x, fill_value(*high, dtype).widened());
  return x.to(dtype);
}

Value multiply_add(Value a, Value b, Value c) { return a.is_float() ? apply(Op::Fma, {a, b, c}) : a * b + c; }

Value scaled(Value x, const Scalar& factor) { return factor.is_always(1) ? x : x * factor; }

Value interpolate(Value start, Value end, Value weight) {
  const Value is_early = abs(weight) < 0.5;
  return multiply_add(where(is_early, weight, weight - 1), end - start, where(is_early, start, end));
}

Value floor_divide(Value a, Value b) {
  const auto overshoots = [&](Value rest) { return (rest != 0) & ((rest < 0) != (b < 0)); };
  const Value quotient = a / divisor(a, b);
  if (!a.is_float()) return quotient - overshoots(a - quotient * b).to(a.dtype());

  // The rounded quotient may reach the next whole number. With the exact remainder taken off first, it cannot.
  const Value rest = apply(Op::Rem, {a, b});
  const Value near = (a - rest) / b - overshoots(rest).to(a.dtype());
  const Value below = floor(near);
  const Value whole = where(near - below > 0.5, below + 1, below);
  return where(b == 0, quotient, where(near == 0, copysign(0, quotient), whole));
}

Value divisor(Value a, Value b) {
  if (!b.is_float() && !a.is_empty()) require(b != 0);
  return b;
}

}  // namespace fusee::ops
