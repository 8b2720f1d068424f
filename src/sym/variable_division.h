// Quotients and remainders by a divisor that is not constant. For the files of this folder only.
#pragma once

#include "sym/algebra.h"

namespace fusee::sym {

/// `a // b` and `a % b`, for a positive b.
Division divide_by_variable(const Expr& a, const Expr& b);

}  // namespace fusee::sym
