#include "ops/power.h"

#include <cmath>

#include "ops/functions.h"

namespace fusee::ops {
namespace {

/// Up to here a constant float power is a few multiplications, which lose less than 4 ULP between them.
constexpr double kMaxMultipliedExponent = 8;
/// Any integer but 0, 1 and -1 has overflowed by then.
constexpr int kIntegerExponentLimit = 64;

Value power_by_squaring(Value x, int64_t exponent) {
  if (exponent == 0) return full(x.graph(), graph::Type::contiguous(x.dtype(), x.sizes()), 1);
  if (exponent == 1) return x;
  return exponent % 2 == 0 ? square(power_by_squaring(x, exponent / 2)) : power_by_squaring(x, exponent - 1) * x;
}

Value integer_power(Value x, const Scalar& exponent) {
  decline_unless(exponent >= 0);
  if (exponent.is_constant()) return power_by_squaring(x, exponent.pin());
  decline_unless(exponent < kIntegerExponentLimit);
  const Value bits = x.constant(exponent);
  Value total = where((bits & 1) != 0, x, 1);
  for (int bit = 2; bit < kIntegerExponentLimit; bit *= 2) {
    x = square(x);
    total = where((bits & bit) != 0, total * x, total);
  }
  return total;
}

std::optional<int64_t> multiplied_exponent(const Scalar& exponent) {
  if (exponent.is_constant()) {
    const double n = exponent.number().to_double();
    if (n >= 0 && n <= kMaxMultipliedExponent && n == std::floor(n)) return static_cast<int64_t>(n);
  }
  for (const int n : {2, 3, 1}) {
    if (exponent == n) return n;
  }
  return std::nullopt;
}

/// Half types give float. Their exponent is rounded, but only after eager has looked for the special ones.
Value float_power(Value self, const Scalar& exponent) {
  const Value x = self.widened();
  if (const std::optional<int64_t> n = multiplied_exponent(exponent)) return power_by_squaring(x, *n);
  if (exponent == -1) return 1 / x;
  if (exponent == -2) return 1 / square(x);
  if (exponent.is_float() && self.dtype() != c10::kHalf) {
    if (exponent == 0.5) return sqrt(x);
    if (exponent == -0.5) return rsqrt(x);
  }
  return apply(Op::Pow, {x, self.constant(exponent).widened()});
}

}  // namespace

Value power(Value x, const Scalar& exponent) {
  return x.is_float() ? float_power(x, exponent).to(x.dtype()) : integer_power(x, exponent);
}

}  // namespace fusee::ops
