// An expression seen as a polynomial in its atoms other than products. For the files of this folder only.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "sym/expr.h"

namespace fusee::sym {

using Factor = std::shared_ptr<const Atom>;
using Factors = std::vector<Factor>;

/// Without the coefficient.
Factors factors_of(const Term& term);
/// It nests to the left with its factors in order, the uniform ones first, so that it does not matter how it was
/// grouped, and so that a loop multiplies by one number that was computed before it.
Expr monomial(Factors factors);

/// `coefficient * factor + rest`
struct Split {
  Expr coefficient;
  std::vector<Term> rest;
};
Split split(std::span<const Term> terms, const Atom& factor);

}  // namespace fusee::sym
