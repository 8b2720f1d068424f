// The functions of <cmath> as formulas, a file for each family. They rely on a fused multiply-add.
// docs/math.md has their methods and errors.
#pragma once

#include "codegen/math/real.h"

namespace fusee::codegen::math {

// exponential.cpp
Real exp(Real x);
Real exp2(Real x);
Real expm1(Real x);
Real sinh(Real x);
Real cosh(Real x);
Real tanh(Real x);

// logarithm.cpp
Real log(Real x);
Real log2(Real x);
Real log10(Real x);
Real log1p(Real x);
Real asinh(Real x);
Real acosh(Real x);
Real atanh(Real x);

// trigonometric.cpp
Real sin(Real x);
Real cos(Real x);
Real tan(Real x);
Real asin(Real x);
Real acos(Real x);
Real atan(Real x);
Real atan2(Real y, Real x);

// error_function.cpp
Real erf(Real x);
Real erfc(Real x);

// power.cpp
Real pow(Real x, Real y);
Real hypot(Real x, Real y);
Real fmod(Real x, Real y);

}  // namespace fusee::codegen::math
