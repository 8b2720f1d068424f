// Statements about integers, in one normal form. For the files of this folder only.
#pragma once

#include <algorithm>

#include "sym/bounds.h"
#include "sym/expr.h"

namespace fusee::sym {

/// Offsets, coefficients and ends up to this size can be negated and added, and are never taken for "unbounded".
inline constexpr int64_t kModerate = (int64_t{1} << 62) - 1;

inline bool is_moderate(int64_t number) { return number >= -kModerate && number <= kModerate; }

inline Bounds from(int64_t lo) { return {lo, kUnbounded.hi}; }
inline Bounds up_to(int64_t hi) { return {kUnbounded.lo, hi}; }
inline Bounds intersect(Bounds a, Bounds b) { return {std::max(a.lo, b.lo), std::min(a.hi, b.hi)}; }
inline bool is_empty(Bounds range) { return range.lo > range.hi; }
inline bool contains(Bounds outer, Bounds inner) { return outer.lo <= inner.lo && inner.hi <= outer.hi; }
/// `range`, left open at each end that says no more than `given` does. A single value stays as it is.
Bounds beyond(Bounds range, Bounds given);

/// The atom that the expression is, if it is no more than one.
const Atom* as_atom(const Expr& expr);

/// That `form` is within `range`, which may be empty.
struct Claim {
  /// It has no offset, its coefficients have no common factor, and the first is positive. So all that is said of
  /// `n`, `2*n + 1` or `n // 4` is said of `n`.
  Expr form;
  Bounds range;
};

/// Holds exactly where `expr` is within `range`. Throws std::overflow_error unless its numbers are moderate.
Claim normalise(const Expr& expr, Bounds range);

}  // namespace fusee::sym
