#include "codegen/math/reduction.h"

#include <cmath>
#include <numbers>

#include "codegen/math/avx512.h"

namespace fusee::codegen::math {
namespace {

/// Around this number, floats are one apart.
double rounder(Real like, int bias) { return std::ldexp(1.5, like.mantissa_bits()) + bias; }

LogReduction reduce_by_bits(Real x) {
  const int shift = x.mantissa_bits();
  const double unit = std::ldexp(1.0, shift);
  const Mask is_subnormal = x < std::ldexp(1.0, 1 - x.exponent_bias());
  const Bits bits(select(is_subnormal, x * unit, x));
  // With this added, a mantissa of 1.5 or more carries into the exponent.
  const Bits biased = (bits + (bits.of(1) - bits.of(0.75))) >> shift;
  const double zero = unit + x.exponent_bias();
  const Real exponent = (biased + bits.of(unit)).real() - select(is_subnormal, constant(x, zero + shift), zero);
  const Real mantissa = (bits + bits.of(1) - (biased << shift)).real();
  const Real otherwise = select(x == 0, -kInfinity, select(x < 0, kNan, x));
  return {select((x > 0) & (x < kInfinity), exponent, otherwise), mantissa};
}

}  // namespace

Nearest::Nearest(Real x, Real factor, int bias)
    : bias_(bias), sum_(fma(x, factor, rounder(x, bias))), value_(sum_ - rounder(x, bias)) {}

Real power_of_two(const Nearest& n) { return (n.bits(n.value().exponent_bias()) << n.value().mantissa_bits()).real(); }

Real scale(Real x, const Nearest& n) {
  if (avx512::is_available(x)) return avx512::scalef(x, n.value());
  // Each half of n is the exponent of a normal number.
  const Bits both = n.bits(2 * x.exponent_bias());
  const Bits half = (both >> 1) << x.mantissa_bits();
  return x * half.real() * ((both << x.mantissa_bits()) - half).real();
}

Pair ln2(Real like) {
  return {constant(like, like.pick(0x1.62e4p-1, 0x1.62e42fefa38p-1)),
          constant(like, like.pick(0x1.7f7d1cp-20, 0x1.ef35793c7673p-45))};
}

double exp_limit(Real x) { return scale_limit(x) * std::numbers::ln2; }

ExpReduction reduce_for_exp(Real x) {
  x = clamp_magnitude(x, exp_limit(x));
  const Nearest n = scale_near(x, std::numbers::log2e);
  const auto [hi, lo] = ln2(x);
  return {n, fma(n.value(), -lo, fma(n.value(), -hi, x))};
}

LogReduction reduce_for_log(Real x) {
  if (!avx512::is_available(x)) return reduce_by_bits(x);
  const Real mantissa = avx512::getmant(x);
  return {avx512::getexp(x) - avx512::getexp(mantissa), mantissa};
}

}  // namespace fusee::codegen::math
