// pow, hypot and fmod.
#include <cmath>
#include <limits>
#include <numbers>

#include "codegen/math/functions.h"
#include "codegen/math/libm.h"
#include "codegen/math/reduction.h"

namespace fusee::codegen::math {
namespace {

Pair exact_product(Real a, Real b) {
  const Real hi = a * b;
  return {hi, fma(a, b, -hi)};
}

/// `large` is zero, or has an exponent no less than that of `small`.
Pair exact_sum(Real large, Real small) {
  const Real hi = large + small;
  return {hi, (large - hi) + small};
}

/// (m - 1) / (m + 1), whose atanh is half the logarithm of m.
Pair atanh_argument(Real m) {
  const Real numerator = m - 1;
  const Pair denominator = exact_sum(1, m);
  const Real reciprocal = 1 / denominator.hi;
  const Real hi = numerator * reciprocal;
  return {hi, fma(-hi, denominator.lo, fma(-hi, denominator.hi, numerator)) * reciprocal};
}

/// 2 atanh(s) - 2 s.hi. Its first term is large enough to need both parts.
Pair atanh_excess(Pair s) {
  const double third = s.hi.pick<double>(1.0F / 3, 1.0 / 3);
  const double third_lo = std::fma(third, -3, 1) / 3;
  const Pair z = exact_product(s.hi, s.hi);
  const Pair cube = exact_product(z.hi, s.hi + s.hi);
  const Pair first = exact_product(cube.hi, third);
  const Real cube_lo = fma(z.lo, s.hi + s.hi, cube.lo);
  const Real slope = fma(fma(z.hi, z.hi, z.hi), 2, 2);
  const Real small = fma(s.lo, slope, fma(cube_lo, third, first.lo));
  return {first.hi, fma(cube.hi, fma(z.hi, polynomial(z.hi, kAtanhTail), third_lo), small)};
}

/// About ten bits more than log gives: exp turns an absolute error of its argument into a relative one.
Pair precise_log(Real x) {
  const auto [exponent, mantissa] = reduce_for_log(x);
  const Pair s = atanh_argument(mantissa);
  const Pair excess = atanh_excess(s);
  const Pair first = exact_sum(exponent * ln2(x).hi, s.hi + s.hi);
  const Pair second = exact_sum(first.hi, excess.hi);
  const Pair sum = exact_sum(second.hi, fma(exponent, ln2(x).lo, first.lo + second.lo + excess.lo));
  return {select(abs(exponent) < kInfinity, sum.hi, exponent), sum.lo};
}

/// Only the last addition rounds by much, so that a power which the type can hold comes out exact.
Real precise_exp(Pair x) {
  const Real hi = clamp_magnitude(x.hi, exp_limit(x.hi));
  const Nearest n = scale_near(hi, std::numbers::log2e);
  const Real lo = fma(n.value(), -ln2(hi).lo, select(hi == x.hi, x.lo, 0));
  const Pair r = exact_sum(fma(n.value(), -ln2(hi).hi, hi), lo);
  const Pair linear = exact_sum(1, r.hi);
  const Real rest = fma(r.hi * r.hi, polynomial(r.hi, kExpm1), fma(r.lo, linear.hi, linear.lo));
  return scale(linear.hi + rest, n);
}

}  // namespace

Real pow(Real x, Real y) {
  const Real a = abs(x);
  const Pair logarithm = precise_log(a);
  const Pair product = exact_product(y, logarithm.hi);
  const Real magnitude = select((y == 0) | (a == 1), 1, precise_exp({product.hi, fma(y, logarithm.lo, product.lo)}));
  const Real whole = trunc(y);
  const Mask is_odd = (whole == y) & (trunc(y * 0.5) != y * 0.5);
  const Mask is_complex = (whole != y) & (x < 0) & (a < kInfinity);
  return select(is_complex, kNan, select(is_odd, copysign(magnitude, x), magnitude));
}

Real hypot(Real x, Real y) {
  // Operands far from one are scaled towards it, so that their squares neither overflow nor underflow.
  const double far = x.pick(0x1p50, 0x1p400);
  const double step = x.pick(0x1p100, 0x1p700);
  const Real larger = at_least(abs(x), abs(y));
  const auto factor = [&](double up) {
    return select(larger > far, 1 / up, select(larger < 1 / far, constant(x, up), 1));
  };
  const Real inward = factor(step);
  const Real a = x * inward;
  const Real b = y * inward;
  const Real length = sqrt(fma(a, a, b * b)) * factor(1 / step);
  return select((abs(x) == kInfinity) | (abs(y) == kInfinity), kInfinity, length);
}

Real fmod(Real x, Real y) {
  const Real a = abs(x);
  const Real b = abs(y);
  // While whole numbers are exact, the quotient is right or one too large, and the fma does not round.
  const Real quotient = trunc(a / b);
  const Real finite = at_most(b, x.pick<double>(std::numeric_limits<float>::max(), std::numeric_limits<double>::max()));
  const Real rest = fma(-quotient, finite, a);
  const Real usual = copysign(select(rest < 0, rest + b, rest), x);
  return with_libm_where(quotient > std::ldexp(1.0, x.mantissa_bits()), "fmod", {x, y}, usual);
}

}  // namespace fusee::codegen::math
