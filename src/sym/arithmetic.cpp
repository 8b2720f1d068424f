// Sums, products, minima and maxima.
#include <algorithm>
#include <iterator>
#include <optional>
#include <stdexcept>
#include <vector>

#include "sym/algebra.h"
#include "sym/atom.h"
#include "sym/checked.h"
#include "sym/expr.h"
#include "sym/polynomial.h"
#include "sym/sum.h"

namespace fusee::sym {
namespace {

Expr scale(const Expr& expr, int64_t factor) {
  if (expr.is_constant()) return checked::mul(expr.offset(), factor);
  return factor == 1 ? expr : Sum().add(expr, factor).finish();
}

Expr multiply_atoms(const Term& a, const Term& b) {
  Factors factors = factors_of(a);
  std::ranges::move(factors_of(b), std::back_inserter(factors));
  return monomial(std::move(factors));
}

/// Whether `a` is the lesser for all values of the symbols, or `b` is; nothing if the bounds do not tell.
std::optional<bool> is_lesser(const Expr& a, const Expr& b) {
  // These come first because the difference overflows for a slice that ends at the largest int64.
  if (a.bounds().hi <= b.bounds().lo) return true;
  if (b.bounds().hi <= a.bounds().lo) return false;
  if (is_at_most(a, b)) return true;
  if (is_at_most(b, a)) return false;
  return std::nullopt;
}

Expr extremum(Atom::Kind kind, const Expr& a, const Expr& b) {
  if (const std::optional<bool> lesser = is_lesser(a, b)) return *lesser == (kind == Atom::Kind::Min) ? a : b;
  return std::is_gt(compare(a, b)) ? make_atom(kind, a, b) : make_atom(kind, b, a);
}

}  // namespace

Expr operator+(const Expr& a, const Expr& b) {
  if (b.is_constant()) return Sum::shift(a, b.offset());
  if (a.is_constant()) return Sum::shift(b, a.offset());
  return Sum().add(a).add(b).finish();
}

Expr operator-(const Expr& a, const Expr& b) { return b.is_constant() ? a + -b : Sum().add(a).add(b, -1).finish(); }

Expr operator-(const Expr& a) { return scale(a, -1); }

Expr operator*(const Expr& a, const Expr& b) {
  if (b.is_constant()) return scale(a, b.offset());
  if (a.is_constant()) return scale(b, a.offset());
  Sum sum;
  sum.add(a, b.offset()).add(b - b.offset(), a.offset());
  for (const Term& left : a.terms()) {
    for (const Term& right : b.terms()) {
      sum.add(multiply_atoms(left, right), checked::mul(left.coefficient, right.coefficient));
    }
  }
  return sum.finish();
}

Expr min(const Expr& a, const Expr& b) { return extremum(Atom::Kind::Min, a, b); }

Expr max(const Expr& a, const Expr& b) { return extremum(Atom::Kind::Max, a, b); }

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

Expr dot(std::span<const Expr> a, std::span<const Expr> b) {
  if (a.size() != b.size()) throw std::logic_error("a dot product of lists that differ in length");
  Sum sum;
  for (size_t i = 0; i < a.size(); ++i) {
    if (b[i].is_constant()) {
      sum.add(a[i], b[i].offset());
    } else {
      sum.add(a[i] * b[i]);
    }
  }
  return sum.finish();
}

}  // namespace fusee::sym
