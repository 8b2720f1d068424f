// What can be told of expressions whose coefficients or extents are parameters. Each answer is sound, not complete.
#pragma once

#include <optional>

#include "sym/expr.h"

namespace fusee::sym {

/// Whether it holds for all values of the symbols and the parameters.
bool is_nonnegative(const Expr& expr);
inline bool is_at_most(const Expr& a, const Expr& b) { return is_nonnegative(b - a); }
inline bool is_within(const Expr& at, const Expr& extent) { return is_nonnegative(at) && is_at_most(at + 1, extent); }

/// A closed interval with uniform ends.
struct Range {
  Expr lo;
  Expr hi;

  Expr size() const { return hi - lo + 1; }
};

/// Holds every value that the expression takes as its symbols run.
std::optional<Range> range_of(const Expr& expr);

/// `a == quotient * b + rest`, with all multiples of b that can be seen in the quotient. b is uniform, and not zero.
struct Division {
  Expr quotient;
  Expr rest;
};
Division divide(const Expr& a, const Expr& b);
/// `a / b`, if that leaves no rest.
std::optional<Expr> exact_quotient(const Expr& a, const Expr& b);
/// The greatest number that divides the offset and every coefficient.
int64_t content(const Expr& expr);

/// Whether it is a sum of symbols, each times something uniform.
bool is_affine(const Expr& expr);

}  // namespace fusee::sym
