// The steps that bring an argument into the interval of a polynomial, and the result back.
#pragma once

#include "codegen/math/real.h"

namespace fusee::codegen::math {

/// The whole number nearest to a product, which must be under 2^22 (2^51 for a double). Adding a large constant
/// rounds it, and leaves it in the lowest bits of the sum, so no conversion to an integer is needed.
class Nearest {
 public:
  /// `bits(bias)` costs nothing for the bias given here, and an addition for any other.
  Nearest(Real x, Real factor, int bias = 0);

  Real value() const { return value_; }
  /// The lowest bits are those of `value() + bias`.
  Bits bits(int bias) const { return Bits(sum_) + (bias - bias_); }

 private:
  int bias_;
  Real sum_;
  Real value_;
};

/// The nearest whole number, made for `power_of_two`: 2^n, which must be a normal number.
inline Nearest exponent_near(Real x, Real factor) { return {x, factor, x.exponent_bias()}; }
Real power_of_two(const Nearest& n);

/// The nearest whole number, made for `scale`: x * 2^n, for x near one and |n| up to `scale_limit`. It overflows and
/// underflows as it should, and passes through no subnormal on its way to zero.
inline Nearest scale_near(Real x, Real factor) { return {x, factor, 2 * x.exponent_bias()}; }
inline double scale_limit(Real x) { return x.pick(240, 2000); }
Real scale(Real x, const Nearest& n);

/// A number with twice the precision.
struct Pair {
  Real hi;
  Real lo;
};

/// `hi` is so short that its product with any exponent is exact.
Pair ln2(Real like);

/// exp(x) = 2^n * exp(rest), with |rest| <= ln(2) / 2. An x far past overflow or underflow is first moved closer.
struct ExpReduction {
  Nearest n;
  Real rest;
};
ExpReduction reduce_for_exp(Real x);
/// The largest |x| that it leaves alone.
double exp_limit(Real x);

/// x = 2^exponent * mantissa, with the mantissa in [0.75, 1.5). Where log(x) is not finite, neither is
/// `exponent + mantissa`, and it has that same value.
struct LogReduction {
  Real exponent;
  Real mantissa;
};
LogReduction reduce_for_log(Real x);

}  // namespace fusee::codegen::math
