// Proofs and ranges where intervals of numbers are too coarse: `i < n` for a symbol i that counts up to n, whatever n.
//
// Both take an expression apart as `coefficient * atom + rest`, find the sign of the coefficient, and put one of the
// atom's own ends in its place.
#include <algorithm>
#include <optional>
#include <stdexcept>

#include "sym/algebra.h"
#include "sym/atom.h"
#include "sym/polynomial.h"
#include "sym/sum.h"

namespace fusee::sym {
namespace {

/// A bound beyond this says nothing but that the value has 64 bits, and products of it would overflow.
constexpr int64_t kLargestUsefulBound = int64_t{1} << 32;
constexpr int kMaxProofSteps = 200;

bool has_parameters(const Expr& expr) {
  return std::ranges::any_of(expr.terms(), [](const Term& term) {
    const Atom& atom = *term.atom;
    return atom.is_uniform || atom.extent != 0 || has_parameters(atom.lhs) || has_parameters(atom.rhs);
  });
}

/// Atoms come before their operands, and symbols before the parameters in their extents.
Factor first_to_eliminate(const Expr& expr) {
  Factor first;
  for (const Term& term : expr.terms()) {
    for (const Factor& factor : factors_of(term)) {
      const bool is_better = !first || (first->is_uniform != factor->is_uniform ? first->is_uniform
                                                                                : std::is_gt(compare(*factor, *first)));
      if (is_better) first = factor;
    }
  }
  return first;
}

/// An expression as `coefficient * atom + rest`.
struct Linear {
  Linear(const Expr& expr, const Atom& atom) {
    const Split parts = split(expr.terms(), atom);
    Sum sum;
    for (const Term& term : parts.rest) sum.add(term);
    coefficient = parts.coefficient;
    rest = sum.add(expr.offset()).finish();
  }

  Expr at(const Expr& value) const { return coefficient * value + rest; }

  Expr coefficient;
  Expr rest;
};

/// For a symbol, a parameter or a remainder.
std::optional<Expr> plain_end(const Atom& atom, bool upper) {
  if (upper && atom.extent != 0) return atom.extent - 1;
  if (upper && atom.kind == Atom::Kind::Mod && atom.rhs.is_uniform()) return atom.rhs - 1;
  const int64_t end = upper ? atom.bounds.hi : atom.bounds.lo;
  return end > -kLargestUsefulBound && end < kLargestUsefulBound ? std::optional<Expr>(end) : std::nullopt;
}

std::optional<Expr> end_of(const Expr& expr, bool upper);

std::optional<Expr> end_of(const Atom& atom, bool upper) {
  if (atom.is_leaf() || atom.kind == Atom::Kind::Mod) return plain_end(atom, upper);
  const std::optional<Expr> lhs = end_of(atom.lhs, upper);
  const std::optional<Expr> rhs = end_of(atom.rhs, upper);
  if (!lhs || !rhs || (atom.kind == Atom::Kind::FloorDiv && !atom.rhs.is_uniform())) return plain_end(atom, upper);
  return apply(atom.kind, *lhs, *rhs);
}

std::optional<Expr> end_of(const Expr& expr, bool upper) {
  if (expr.is_uniform()) return expr;
  const Factor atom = first_to_eliminate(expr);
  const Linear linear(expr, *atom);
  const bool rises = is_nonnegative(linear.coefficient);
  if (!rises && !is_nonnegative(-linear.coefficient)) return std::nullopt;
  const std::optional<Expr> end = end_of(*atom, upper == rises);
  return end ? end_of(linear.at(*end), upper) : std::nullopt;
}

class Prover {
 public:
  bool shows_nonnegative(const Expr& expr) {
    const Bounds bounds = expr.bounds();
    if (bounds.lo >= 0 || bounds.hi < 0 || ++steps_ > kMaxProofSteps) return bounds.lo >= 0;
    const Factor atom = first_to_eliminate(expr);
    const Linear linear(expr, *atom);
    const bool rises = shows_nonnegative(linear.coefficient);
    if (!rises && !shows_nonnegative(-linear.coefficient)) return false;
    if (atom->kind == Atom::Kind::Min || atom->kind == Atom::Kind::Max) return by_cases(linear, *atom, rises);
    const std::optional<Expr> end = atom->is_uniform ? plain_end(*atom, !rises) : end_of(*atom, !rises);
    if (end && shows_nonnegative(linear.at(*end))) return true;
    return atom->kind == Atom::Kind::FloorDiv && by_dividend(linear, *atom, rises);
  }

 private:
  /// Either operand bounds a minimum from above, and both together from below.
  bool by_cases(const Linear& linear, const Atom& atom, bool rises) {
    const bool one_is_enough = rises == (atom.kind == Atom::Kind::Max);
    if (shows_nonnegative(linear.at(atom.lhs)) == one_is_enough) return one_is_enough;
    return shows_nonnegative(linear.at(atom.rhs));
  }

  /// b * (a // b) lies between a - b + 1 and a, and a multiple of b that is above -b is not negative.
  bool by_dividend(const Linear& linear, const Atom& atom, bool rises) {
    const Expr multiple = rises ? atom.lhs - atom.rhs + 1 : atom.lhs;
    return shows_nonnegative(linear.coefficient * multiple + linear.rest * atom.rhs + atom.rhs - 1);
  }

  int steps_ = 0;
};

}  // namespace

bool is_nonnegative(const Expr& expr) {
  if (expr.bounds().lo >= 0) return true;
  try {
    return has_parameters(expr) && Prover().shows_nonnegative(expr);
  } catch (const std::overflow_error&) {
    return false;
  }
}

std::optional<Range> range_of(const Expr& expr) {
  if (!has_parameters(expr)) return Range{expr.bounds().lo, expr.bounds().hi};
  const std::optional<Expr> lo = end_of(expr, /*upper=*/false);
  const std::optional<Expr> hi = end_of(expr, /*upper=*/true);
  return lo && hi ? std::optional(Range{*lo, *hi}) : std::nullopt;
}

}  // namespace fusee::sym
