// Calls of the C library, one lane at a time, for what is too rare to deserve vector code.
#pragma once

#include <string_view>

#include "codegen/math/real.h"

namespace fusee::codegen::math {

/// `name` is that of the function on doubles.
Real call_libm(std::string_view name, llvm::ArrayRef<Real> operands);

/// `usual`, but the library's answer in the lanes that are `rare`. Unless there is one, it costs a test and a branch.
Real with_libm_where(Mask rare, std::string_view name, llvm::ArrayRef<Real> operands, Real usual);

}  // namespace fusee::codegen::math
