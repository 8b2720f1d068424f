// Interval arithmetic. It saturates: an end that is unbounded, or that overflows, stays unbounded.
#pragma once

#include <cstdint>
#include <limits>

#include "sym/expr.h"

namespace fusee::sym {

inline constexpr Bounds kUnbounded{std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max()};

Bounds operator+(Bounds a, Bounds b);
Bounds bounds_of(const Term& term);
/// The bounds of an atom other than a symbol, from those of its operands.
Bounds bounds_of(Atom::Kind kind, Bounds lhs, Bounds rhs);

}  // namespace fusee::sym
