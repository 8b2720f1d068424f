// A tensor to the power of a number.
#pragma once

#include "ops/value.h"

namespace fusee::ops {

/// With eager's special exponents: 0.5 is a square root, which differs from `pow` at -0.0 and -inf. A symbolic exponent
/// needs one program for each of those, and one for all other values.
Value power(Value x, const Scalar& exponent);

}  // namespace fusee::ops
