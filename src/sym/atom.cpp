#include "sym/atom.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "sym/bounds.h"
#include "sym/work_limit.h"

namespace fusee::sym {
namespace {

Expr to_expr(Atom atom) {
  if (atom.bounds.lo == atom.bounds.hi) return atom.bounds.lo;
  return Expr(Term{1, std::make_shared<const Atom>(std::move(atom))});
}

Expr make_leaf(Atom atom) {
  if (atom.bounds.lo > atom.bounds.hi) throw std::logic_error("a symbol or a parameter needs at least one value");
  atom.hash = mix(mix(mix(mix(atom.extent.hash(), atom.id), atom.parameter), atom.bounds.lo), atom.bounds.hi);
  return to_expr(std::move(atom));
}

/// The same few axes are made over and over, so each thread keeps the last ones.
Expr plain_symbol(int id, Bounds bounds) {
  constexpr size_t kRemembered = 256;
  thread_local std::array<Expr, kRemembered> remembered;
  Expr& symbol = remembered[mix(mix(0, id), bounds.hi) % kRemembered];
  const Atom* atom = symbol.is_constant() ? nullptr : symbol.terms().front().atom.get();
  if (atom == nullptr || atom->id != id || atom->bounds != bounds) symbol = make_leaf({.id = id, .bounds = bounds});
  return symbol;
}

std::strong_ordering compare_terms(const Term& a, const Term& b) {
  const std::strong_ordering order = compare(*a.atom, *b.atom);
  return std::is_neq(order) ? order : a.coefficient <=> b.coefficient;
}

}  // namespace

Expr Expr::symbol(int id, Bounds bounds) {
  if (id < 0) throw std::logic_error("a symbol needs an id");
  return plain_symbol(id, bounds);
}

Expr Expr::index(int id, const Expr& extent) {
  const int64_t most = extent.bounds().hi;
  const Bounds bounds{0, most == kUnbounded.hi ? most : std::max<int64_t>(most, 1) - 1};
  if (bounds.hi == 0) return 0;
  if (extent.is_constant() || !extent.is_uniform()) return plain_symbol(id, bounds);
  return make_leaf({.id = id, .extent = extent, .bounds = bounds});
}

Expr Expr::parameter(int number, Bounds bounds, int64_t estimate) {
  return make_leaf(
      {.kind = Atom::Kind::Parameter, .is_uniform = true, .parameter = number, .bounds = bounds, .estimate = estimate});
}

Expr make_atom(Atom::Kind kind, Expr lhs, Expr rhs) {
  WorkLimit::count(lhs, rhs);
  Atom atom{.kind = kind,
            .is_uniform = lhs.is_uniform() && rhs.is_uniform(),
            .bounds = bounds_of(kind, lhs.bounds(), rhs.bounds()),
            .hash = mix(mix(mix(2, static_cast<size_t>(kind)), lhs.hash()), rhs.hash())};
  if (atom.is_uniform) {
    const int64_t left = lhs.estimate();
    const int64_t right = rhs.estimate();
    atom.estimate = bounds_of(kind, {left, left}, {right, right}).hi;
  }
  atom.lhs = std::move(lhs);
  atom.rhs = std::move(rhs);
  return to_expr(std::move(atom));
}

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.is_leaf()) {
    const std::strong_ordering order =
        std::tie(a.id, a.parameter, a.bounds.lo, a.bounds.hi) <=> std::tie(b.id, b.parameter, b.bounds.lo, b.bounds.hi);
    return std::is_neq(order) ? order : compare(a.extent, b.extent);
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
