#include "sym/bounds.h"

#include <algorithm>
#include <stdexcept>

#include "sym/checked.h"

namespace fusee::sym {
namespace {

bool is_infinite(int64_t end) { return end == kUnbounded.lo || end == kUnbounded.hi; }

int64_t infinity(bool negative) { return negative ? kUnbounded.lo : kUnbounded.hi; }

/// `open` is the infinity on the side of the interval that both ends are from.
int64_t add_ends(int64_t a, int64_t b, int64_t open) {
  if (a == open || b == open) return open;
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? infinity(a < 0) : sum;
}

int64_t multiply_ends(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  const bool saturates = is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product);
  return saturates ? infinity((a < 0) != (b < 0)) : product;
}

Bounds product_bounds(Bounds a, Bounds b) {
  const auto [lo, hi] = std::minmax(
      {multiply_ends(a.lo, b.lo), multiply_ends(a.lo, b.hi), multiply_ends(a.hi, b.lo), multiply_ends(a.hi, b.hi)});
  return {lo, hi};
}

Bounds quotient_bounds(Bounds a, Bounds b) {
  const int64_t least = std::max<int64_t>(b.lo, 1);
  const int64_t most = std::max<int64_t>(b.hi, 1);
  return {a.lo == kUnbounded.lo ? a.lo : checked::floor_div(a.lo, a.lo < 0 ? least : most),
          a.hi == kUnbounded.hi ? a.hi : checked::floor_div(a.hi, a.hi < 0 ? most : least)};
}

Bounds remainder_bounds(Bounds a, Bounds b) {
  const int64_t most = b.hi == kUnbounded.hi ? b.hi : std::max<int64_t>(b.hi, 1) - 1;
  return {0, a.lo >= 0 ? std::min(a.hi, most) : most};
}

}  // namespace

Bounds operator+(Bounds a, Bounds b) {
  return {add_ends(a.lo, b.lo, kUnbounded.lo), add_ends(a.hi, b.hi, kUnbounded.hi)};
}

Bounds bounds_of(const Term& term) {
  const int64_t first = multiply_ends(term.coefficient, term.atom->bounds.lo);
  const int64_t last = multiply_ends(term.coefficient, term.atom->bounds.hi);
  return {std::min(first, last), std::max(first, last)};
}

Bounds bounds_of(Atom::Kind kind, Bounds lhs, Bounds rhs) {
  switch (kind) {
    case Atom::Kind::Mul: return product_bounds(lhs, rhs);
    case Atom::Kind::FloorDiv: return quotient_bounds(lhs, rhs);
    case Atom::Kind::Mod: return remainder_bounds(lhs, rhs);
    case Atom::Kind::Min: return {std::min(lhs.lo, rhs.lo), std::min(lhs.hi, rhs.hi)};
    case Atom::Kind::Max: return {std::max(lhs.lo, rhs.lo), std::max(lhs.hi, rhs.hi)};
    case Atom::Kind::Parameter:
    case Atom::Kind::Symbol: break;
  }
  throw std::logic_error("a symbol has no operands");
}

int64_t Expr::estimate() const {
  int64_t sum = offset_;
  for (const Term& term : terms())
    sum = add_ends(sum, multiply_ends(term.coefficient, term.atom->estimate), kUnbounded.hi);
  return sum;
}

Bounds Expr::bounds() const {
  Bounds sum{offset_, offset_};
  for (const Term& term : terms()) sum = sum + bounds_of(term);
  return sum;
}

}  // namespace fusee::sym
