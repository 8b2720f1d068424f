// What each dtype can hold.
#pragma once

#include "ops/value.h"

namespace fusee::ops {

double largest_finite(ScalarType dtype);
/// The infinities, for a float.
Scalar highest(ScalarType dtype);
Scalar lowest(ScalarType dtype);

/// Integers no greater than `most`, as int32 if that holds them: those fill as many lanes as the floats beside them.
Value narrowed(Value places, const Expr& most);

/// For where eager converts a Scalar with a check: it declines a number that overflows, so that ATen raises.
Scalar fitting(const Scalar& number, ScalarType dtype);
/// A number or a 0-dim tensor as an element of `dtype`. It declines what might not fit.
Value fill_value(Value value, ScalarType dtype);

}  // namespace fusee::ops
