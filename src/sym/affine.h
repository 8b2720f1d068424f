#pragma once

#include <algorithm>

#include "sym/expr.h"

namespace fusee::sym {

/// Whether the expression is a sum of multiples of symbols.
inline bool is_affine(const Expr& expr) {
  return std::ranges::all_of(expr.terms(), [](const Term& term) { return term.atom->kind == Atom::Kind::Symbol; });
}

}  // namespace fusee::sym
