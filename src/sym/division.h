// What a sum needs to know of division. For the files of this folder only.
#pragma once

#include <optional>

#include "sym/expr.h"

namespace fusee::sym {

/// `high + low` with fewer divisions, if the two are neighbouring digits of one number:
///
///   k*a * (x // a)       + k * (x % a) = k * x
///   k*a * ((x // a) % b) + k * (x % a) = k * (x % (a*b))
///
/// Each x may have been simplified in its own way.
std::optional<Expr> join_digits(const Term& high, const Term& low);

}  // namespace fusee::sym
