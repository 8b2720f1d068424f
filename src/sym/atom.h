// How atoms are made and ordered. For the files of this folder only.
#pragma once

#include <compare>
#include <cstddef>

#include "sym/expr.h"

namespace fusee::sym {

/// The atom as it stands, with no simplification other than to a constant if its bounds allow one value.
Expr make_atom(Atom::Kind kind, Expr lhs, Expr rhs);

/// The operation that an atom of this kind stands for, simplified.
Expr apply(Atom::Kind kind, const Expr& lhs, const Expr& rhs);

/// Total orders by structure. Symbols with one id but different bounds are different symbols.
std::strong_ordering compare(const Atom& a, const Atom& b);
std::strong_ordering compare(const Expr& a, const Expr& b);

inline size_t mix(size_t seed, size_t value) {
  const size_t product = (seed ^ value) * 0x9e3779b97f4a7c15;
  return product ^ (product >> 29);
}

}  // namespace fusee::sym
