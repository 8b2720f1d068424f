// The circular functions and their inverses.
#include <array>
#include <numbers>

#include "codegen/math/functions.h"
#include "codegen/math/libm.h"
#include "codegen/math/reduction.h"

namespace fusee::codegen::math {
namespace {

using std::numbers::pi;

/// x = n pi / 2 + rest. `quadrant` ends in the bits of n plus the quarter turns that were asked for.
struct Angle {
  Bits quadrant;
  Real rest;

  Mask is_odd() const { return (quadrant << (rest.width() - 1)).is_top_set(); }
};

Angle reduce_angle(Real x, int quarter_turns) {
  // pi / 2 in three parts. All are positive, so that a zero keeps its sign.
  const std::array parts = x.pick(std::array{0x1.921fb4p+0, 0x1.4442dp-24, 0x1.84698ap-48},
                                  std::array{0x1.921fb54442d18p+0, 0x1.1a62633145c06p-54, 0x1.c1cd129024e09p-107});
  const Nearest n(x, 2 / pi, quarter_turns);
  for (const double part : parts) x = fma(n.value(), -part, x);
  return {n.bits(quarter_turns), x};
}

/// Past this limit, three parts of pi are too few.
Real unless_large(Real x, const char* name, Real usual) {
  return with_libm_where(abs(x) > x.pick(0x1p18, 0x1p40), name, {x}, usual);
}

/// sin(x + quarter_turns * pi / 2). One polynomial over half a turn would be shorter, but would miss cos(0) = 1.
Real turned_sine(Real x, int quarter_turns) {
  const Angle angle = reduce_angle(x, quarter_turns);
  const Real z = angle.rest * angle.rest;
  const Real sine = angle.rest * fma(z, polynomial(z, kSin), 1);
  const Real cosine = fma(z, polynomial(z, kCos), 1);
  const Bits sign = (angle.quadrant << (x.width() - 2)) & angle.quadrant.of(-0.0);
  return (Bits(select(angle.is_odd(), cosine, sine)) ^ sign).real();
}

Real odd_series(Real x, Real square, const Coefficients& coefficients) {
  return fma(x * square, polynomial(square, coefficients), x);
}

/// asin(a) up to one half. Beyond, where that grows steep, acos(a) / 2 = asin(sqrt((1 - a) / 2)).
Real folded_asin(Real a, Mask is_steep) {
  const Real z = select(is_steep, fma(a, -0.5, 0.5), a * a);
  return odd_series(select(is_steep, sqrt(z), a), z, kAsin);
}

/// The angle in the first quadrant whose tangent is `ratio`, at most one, or whose cotangent is where `is_steep`.
Real unfolded_atan(Real ratio, Mask is_steep) {
  const Real angle = odd_series(ratio, ratio * ratio, kAtan);
  return select(is_steep, pi / 2 - angle, angle);
}

}  // namespace

Real sin(Real x) { return unless_large(x, "sin", turned_sine(x, 0)); }

Real cos(Real x) { return unless_large(x, "cos", turned_sine(x, 1)); }

Real tan(Real x) {
  const Angle angle = reduce_angle(x, 0);
  const Real tangent = odd_series(angle.rest, angle.rest * angle.rest, kTan);
  return unless_large(x, "tan", select(angle.is_odd(), -1 / tangent, tangent));
}

Real asin(Real x) {
  const Real a = abs(x);
  const Mask is_steep = a > 0.5;
  const Real angle = folded_asin(a, is_steep);
  return copysign(select(is_steep, fma(angle, -2, pi / 2), angle), x);
}

Real acos(Real x) {
  const Real a = abs(x);
  const Mask is_steep = a > 0.5;
  const Real angle = copysign(folded_asin(a, is_steep), x);
  return select(is_steep, fma(angle, 2, select(x < 0, constant(x, pi), 0)), pi / 2 - angle);
}

Real atan(Real x) {
  const Real a = abs(x);
  const Mask is_steep = a > 1;
  return copysign(unfolded_atan(select(is_steep, 1 / a, a), is_steep), x);
}

Real atan2(Real y, Real x) {
  const Real rise = abs(y);
  const Real run = abs(x);
  const Mask is_steep = rise > run;
  const Real ratio = select(is_steep, run, rise) / select(is_steep, rise, run);
  // Two zeros lie on the axis, and two infinities on the diagonal.
  const Real angle = unfolded_atan(select(rise == run, select(run == 0, run, 1), ratio), is_steep);
  return copysign(select(Bits(x).is_top_set(), pi - angle, angle), y);
}

}  // namespace fusee::codegen::math
