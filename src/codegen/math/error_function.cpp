// erf and erfc.
#include "codegen/math/avx512.h"
#include "codegen/math/functions.h"
#include "codegen/math/reduction.h"

namespace fusee::codegen::math {
namespace {

/// Each lane looks up the polynomial of its own short interval. At the centre of the last, erf rounds to one.
Real erf_by_pieces(Real a) {
  a = at_most(a, kErfStep * (kErfPieces[0].size() - 1));
  const Nearest piece(a, 1 / kErfStep);
  const Real offset = fma(piece.value(), -kErfStep, a);
  Real sum = avx512::lookup(kErfPieces.back(), piece.bits(0));
  for (size_t power = kErfPieces.size() - 1; power-- > 0;) {
    sum = fma(sum, offset, avx512::lookup(kErfPieces.at(power), piece.bits(0)));
  }
  return sum;
}

/// 1 - 2^(a P(a)), taken as expm1 is, so that one formula serves from zero to where erf rounds to one.
Real erf_by_exponential(Real a) {
  a = at_most(a, a.pick(4, 6));
  const Real slope = polynomial(a, kErf);
  const Nearest n = exponent_near(a, slope);
  const Real r = fma(a, slope, -n.value());
  const Real power = power_of_two(n);
  return fma(-power * r, polynomial(r, kExp2), 1 - power);
}

/// (1 + a) / (1 + b). A step of correction takes out the rounding of both sums.
Real ratio_of_successors(Real a, Real b) {
  const Real reciprocal = 1 / (1 + b);
  const Real ratio = fma(a, reciprocal, reciprocal);
  return fma((fma(-b, ratio, 1) - ratio) + a, reciprocal, ratio);
}

}  // namespace

Real erf(Real x) {
  const bool has_table = x.is_float() && avx512::is_available(x);
  return copysign(has_table ? erf_by_pieces(abs(x)) : erf_by_exponential(abs(x)), x);
}

Real erfc(Real x) {
  const Real a = at_most(abs(x), x.pick(11, 28));
  // exp would magnify the rounding of the square.
  const Real square = a * a;
  const auto [n, rest] = reduce_for_exp(-square);
  const Real r = rest - fma(a, a, -square);
  // Two factors are near one, and are multiplied without it.
  const Real p = fma(r * r, polynomial(r, kExpm1), r);
  const Real q = polynomial((a - 2) / (a + 2), kErfc);
  const Real tail = scale(ratio_of_successors(fma(p, q, p) + q, a + a), n);
  return select(x < 0, 2 - tail, tail);
}

}  // namespace fusee::codegen::math
