#include "sym/atom.h"

#include <algorithm>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "sym/bounds.h"

namespace fusee::sym {
namespace {

Expr to_expr(Atom atom) {
  if (atom.bounds.lo == atom.bounds.hi) return atom.bounds.lo;
  return Expr(Term{1, std::make_shared<const Atom>(std::move(atom))});
}

std::strong_ordering compare_terms(const Term& a, const Term& b) {
  const std::strong_ordering order = compare(*a.atom, *b.atom);
  return std::is_neq(order) ? order : a.coefficient <=> b.coefficient;
}

}  // namespace

Expr Expr::symbol(int id, Bounds bounds) {
  if (id < 0 || bounds.lo > bounds.hi) throw std::logic_error("a symbol needs an id and at least one value");
  if (bounds.lo == bounds.hi) return bounds.lo;
  const size_t hash = mix(mix(mix(1, id), bounds.lo), bounds.hi);
  return to_expr({Atom::Kind::Symbol, id, {}, {}, bounds, hash});
}

Expr Expr::index(int id, const Expr& extent) {
  const int64_t most = extent.bounds().hi;
  return symbol(id, {0, most == kUnbounded.hi ? most : std::max<int64_t>(most, 1) - 1});
}

Expr make_atom(Atom::Kind kind, Expr lhs, Expr rhs) {
  const Bounds bounds = bounds_of(kind, lhs.bounds(), rhs.bounds());
  const size_t hash = mix(mix(mix(2, static_cast<size_t>(kind)), lhs.hash()), rhs.hash());
  return to_expr({kind, -1, std::move(lhs), std::move(rhs), bounds, hash});
}

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.kind == Atom::Kind::Symbol) {
    return std::tie(a.id, a.bounds.lo, a.bounds.hi) <=> std::tie(b.id, b.bounds.lo, b.bounds.hi);
  }
  const std::strong_ordering order = compare(a.lhs, b.lhs);
  return std::is_neq(order) ? order : compare(a.rhs, b.rhs);
}

std::strong_ordering compare(const Expr& a, const Expr& b) {
  const std::span<const Term> left = a.terms();
  const std::span<const Term> right = b.terms();
  const std::strong_ordering order =
      std::lexicographical_compare_three_way(left.begin(), left.end(), right.begin(), right.end(), compare_terms);
  return std::is_neq(order) ? order : a.offset() <=> b.offset();
}

}  // namespace fusee::sym
