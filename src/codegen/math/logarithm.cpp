// The logarithms and the inverse hyperbolic functions.
#include <numbers>

#include "codegen/math/functions.h"
#include "codegen/math/reduction.h"

namespace fusee::codegen::math {
namespace {

// From here on, 1 + x is x, and soon x^2 overflows a float.
constexpr double kHuge = 0x1p60;

Real log_of_mantissa(Real mantissa) {
  const Real f = mantissa - 1;
  if (f.is_float()) return fma(f * f, polynomial(f, kLog), f);
  // A double would need twenty terms. log(1 + f) = 2 atanh(s) needs seven, and 2s = f - sf hides the error of s.
  const Real s = f / (f + 2);
  const Real z = s * s;
  return fma(s, fma(z + z, polynomial(z, kAtanh), -f), f);
}

/// log1p(y), for a y that tends to 2x and may have overflowed on its way.
Real log1p_or_of_twice(Real y, Real x) {
  const Mask is_huge = x > kHuge;
  const Real logarithm = log1p(select(is_huge, x, y));
  return select(is_huge, logarithm + std::numbers::ln2, logarithm);
}

}  // namespace

Real log(Real x) {
  const auto [exponent, mantissa] = reduce_for_log(x);
  return fma(exponent, std::numbers::ln2, log_of_mantissa(mantissa));
}

Real log2(Real x) {
  const auto [exponent, mantissa] = reduce_for_log(x);
  return fma(log_of_mantissa(mantissa), std::numbers::log2e, exponent);
}

Real log10(Real x) {
  // log10(2) in two parts, so that the powers of ten give whole numbers. Both are positive, for an infinite exponent.
  constexpr double kHi = 0x1.344p-2;
  constexpr double kLo = 0x1.3509f79fef312p-18;
  const auto [exponent, mantissa] = reduce_for_log(x);
  return fma(exponent, kHi, fma(log_of_mantissa(mantissa), std::numbers::log10e, exponent * kLo));
}

Real log1p(Real x) {
  const Real sum = 1 + x;
  const auto [exponent, mantissa] = reduce_for_log(sum);
  // What the sum lost, times the slope of the logarithm. It is NaN where the result is infinite.
  const Real lost = (x - (sum - 1)) / sum;
  const Real rest = log_of_mantissa(mantissa) + select(lost == lost, lost, 0);
  return copysign(fma(exponent, std::numbers::ln2, rest), x);
}

Real asinh(Real x) {
  const Real a = abs(x);
  return copysign(log1p_or_of_twice(fma(a, a / (1 + sqrt(fma(a, a, 1))), a), a), x);
}

Real acosh(Real x) {
  const Real t = select(x < 1, kNan, x - 1);
  return log1p_or_of_twice(t + sqrt(fma(t, t, t + t)), x);
}

Real atanh(Real x) {
  const Real a = abs(x);
  return copysign(0.5 * log1p((a + a) / (1 - a)), x);
}

}  // namespace fusee::codegen::math
