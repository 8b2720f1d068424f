// The exponentials and the hyperbolic functions.
#include <numbers>

#include "codegen/math/functions.h"
#include "codegen/math/reduction.h"

namespace fusee::codegen::math {
namespace {

/// 2^-n. Past this limit it would be lost in a sum with one, and later become subnormal.
Real reciprocal_power(Real n) { return power_of_two(exponent_near(at_most(n, 60), -1)); }

/// (exp(x) + sign * exp(-x)) / 2 for x >= 0, by the addition theorem, which needs no division and cancels nothing.
Real hyperbolic(Real x, double sign) {
  const auto [n, r] = reduce_for_exp(x);
  const Real z = r * r;
  const Real sinh_r = fma(r * z, polynomial(z, kSinh), r);
  const Real cosh_r_less_one = z * polynomial(z, kCosh);
  const Real w = reciprocal_power(n.value() + n.value());
  const Real of_cosh = fma(w, sign, 1);
  const Real of_sinh = fma(w, -sign, 1);
  return scale(of_cosh + fma(of_sinh, sinh_r, of_cosh * cosh_r_less_one), scale_near(n.value() - 1, 1));
}

}  // namespace

Real exp(Real x) {
  const auto [n, r] = reduce_for_exp(x);
  return scale(fma(r, polynomial(r, kExp), 1), n);
}

Real exp2(Real x) {
  x = clamp_magnitude(x, scale_limit(x));
  const Nearest n = scale_near(x, 1);
  const Real r = x - n.value();
  return scale(fma(r, polynomial(r, kExp2), 1), n);
}

Real expm1(Real x) {
  // Below this the result rounds to -1.
  const auto [n, r] = reduce_for_exp(at_least(x, -40));
  const Real expm1_r = fma(r * r, polynomial(r, kExpm1), r);
  return copysign(scale(expm1_r + (1 - reciprocal_power(n.value())), n), x);
}

Real sinh(Real x) { return copysign(hyperbolic(abs(x), -1), x); }

Real cosh(Real x) { return hyperbolic(abs(x), 1); }

// With x = n ln(2) / 2 + r, the tanh of the first part is (2^n - 1) / (2^n + 1), and the addition theorem does the
// rest.
Real tanh(Real x) {
  x = clamp_magnitude(x, 20);
  const Nearest n = exponent_near(x, 2 * std::numbers::log2e);
  // One step is enough: where n makes its error large, tanh is flat.
  const Real r = fma(n.value(), -std::numbers::ln2 / 2, x);
  const Real z = r * r;
  const Real tanh_r = r * fma(z, polynomial(z, kTanh), 1);
  const Real power = power_of_two(n);
  const Real sum = 1 + power;
  const Real difference = 1 - power;  // This way round, tanh(-0) is -0.
  return fma(sum, tanh_r, -difference) / fma(-difference, tanh_r, sum);
}

}  // namespace fusee::codegen::math
