// Quotients and remainders. The scheduler turns coordinates into addresses and back, so that an address which was
// split into digits must come together again. That works because `//` and `%` reduce their dividend by the same two
// steps, `pull_out_multiples` and `split_off_small_terms`, whose outcome does not depend on the order of divisions.
#include "sym/division.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "sym/atom.h"
#include "sym/bounds.h"
#include "sym/checked.h"
#include "sym/sum.h"
#include "sym/variable_division.h"

namespace fusee::sym {
namespace {

// A dividend is not moved further than this to make it positive: a difference of two sizes would get an offset so
// large that a product of such quotients overflows.
constexpr int64_t kLargestShift = int64_t{1} << 40;

/// The number `base * high + low`.
struct Digits {
  int64_t base;
  Expr high;
  Expr low;
};

bool is_by_constant(const Atom& atom, Atom::Kind kind) { return atom.kind == kind && atom.rhs.is_constant(); }

int64_t coefficient_in(const Expr& expr, const Atom& atom) {
  for (const Term& term : expr.terms()) {
    if (std::is_eq(compare(*term.atom, atom))) return term.coefficient;
  }
  return 0;
}

/// Leaves in `low` the terms that are no multiples of `base`, and an offset that puts its least value in [0, base).
Digits pull_out_multiples(const Expr& x, int64_t base) {
  Sum high;
  Sum low;
  Bounds range{x.offset(), x.offset()};
  for (const Term& term : x.terms()) {
    if (term.coefficient % base == 0) {
      high.add({term.coefficient / base, term.atom});
    } else {
      low.add(term);
      range = range + bounds_of(term);
    }
  }
  const bool is_near = range.lo > -kLargestShift && range.lo < kLargestShift;
  const int64_t carry = checked::floor_div(is_near ? range.lo : x.offset(), base);
  return {base, high.add(carry).finish(), low.add(x.offset()).add(carry, -base).finish()};
}

/// Whether the terms that are no multiples of `base` never carry into those that are.
bool never_carries(const Expr& x, int64_t base) {
  Bounds range{x.offset(), x.offset()};
  for (const Term& term : x.terms()) {
    if (term.coefficient % base != 0) range = range + bounds_of(term);
  }
  return range.lo > -kLargestShift && range.hi < kLargestShift &&
         checked::floor_div(range.lo, base) == checked::floor_div(range.hi, base);
}

/// Finds the largest base above one that divides `divisor` and leaves `0 <= low < base`. The terms of `low` are then
/// smaller than all others, so it is enough to try what the divisor has in common with the largest coefficients.
std::optional<Digits> split_off_small_terms(const Expr& x, int64_t divisor) {
  std::vector<int64_t> coefficients;
  coefficients.reserve(x.terms().size());
  for (const Term& term : x.terms()) coefficients.push_back(std::abs(term.coefficient));
  std::ranges::sort(coefficients, std::greater());

  int64_t base = divisor;
  for (size_t next = 0; base > 1; base = std::gcd(base, coefficients[next++])) {
    if (never_carries(x, base)) return pull_out_multiples(x, base);
    if (next == coefficients.size()) break;
  }
  return std::nullopt;
}

/// Whether `term` is `k * (y % m)`, where going round m changes it by a multiple of `divisor`.
bool wraps_by_multiple(const Term& term, int64_t divisor) {
  return is_by_constant(*term.atom, Atom::Kind::Mod) &&
         term.atom->rhs.offset() % (divisor / std::gcd(divisor, term.coefficient)) == 0;
}

/// (y // a + c) // b = (y + c*a) // (a*b)
std::optional<Expr> merge_inner_quotient(const Expr& x, int64_t divisor) {
  for (const Term& term : x.terms()) {
    if (term.coefficient != 1 || !is_by_constant(*term.atom, Atom::Kind::FloorDiv)) continue;
    const Atom& inner = *term.atom;
    return floor_div(inner.lhs + (x - Expr(term)) * inner.rhs, inner.rhs * divisor);
  }
  return std::nullopt;
}

/// (y % (a*b)) // a = (y // a) % b, also where `y % (a*b)` has become `k * (z % m) + low`.
std::optional<Expr> divide_before_remainder(const Expr& x, int64_t divisor) {
  for (const Term& term : x.terms()) {
    if (!wraps_by_multiple(term, divisor)) continue;
    const Expr low = x - Expr(term);
    if (const Bounds range = low.bounds(); range.lo < 0 || range.hi >= term.coefficient) continue;
    const Atom& inner = *term.atom;
    const int64_t period = checked::mul(term.coefficient, inner.rhs.offset());
    return mod(floor_div(inner.lhs * term.coefficient + low, divisor), period / divisor);
  }
  return std::nullopt;
}

/// (y % (a*b) + c) % b = (y + c) % b
std::optional<Expr> drop_inner_remainder(const Expr& x, int64_t divisor) {
  for (const Term& term : x.terms()) {
    if (wraps_by_multiple(term, divisor)) return mod(x - Expr(term) + term.atom->lhs * term.coefficient, divisor);
  }
  return std::nullopt;
}

Expr reduced_quotient(const Expr& x, int64_t divisor) {
  if (x.is_constant()) return checked::floor_div(x.offset(), divisor);
  if (const auto digits = split_off_small_terms(x, divisor)) return floor_div(digits->high, divisor / digits->base);
  if (auto merged = merge_inner_quotient(x, divisor)) return *std::move(merged);
  if (auto swapped = divide_before_remainder(x, divisor)) return *std::move(swapped);
  return make_atom(Atom::Kind::FloorDiv, x, divisor);
}

Expr reduced_remainder(const Expr& x, int64_t divisor) {
  if (x.is_constant()) return checked::mod(x.offset(), divisor);
  if (const auto digits = split_off_small_terms(x, divisor)) {
    return digits->base * mod(digits->high, divisor / digits->base) + digits->low;
  }
  if (auto dropped = drop_inner_remainder(x, divisor)) return *std::move(dropped);
  return make_atom(Atom::Kind::Mod, x, divisor);
}

/// The first rule of `join_digits`, for terms whose coefficients fit.
std::optional<Expr> join_quotient(const Term& high, const Term& low) {
  const Atom& quotient = *high.atom;
  const Atom& remainder = *low.atom;
  if (!is_by_constant(quotient, Atom::Kind::FloorDiv)) return std::nullopt;

  // A quotient merges with those inside it and a remainder drops those inside it, so either may have lost sight of
  // the dividend. The other then still holds it.
  if (const Expr q = floor_div(remainder.lhs, remainder.rhs); coefficient_in(q, quotient) == 1) {
    return Sum().add(remainder.lhs, low.coefficient).add(q, -high.coefficient).add(high).finish();
  }
  if (high.coefficient % quotient.rhs.offset() != 0) return std::nullopt;
  const int64_t factor = high.coefficient / quotient.rhs.offset();
  const Expr r = mod(quotient.lhs, quotient.rhs);
  if (checked::mul(coefficient_in(r, remainder), factor) != low.coefficient) return std::nullopt;
  return Sum().add(quotient.lhs, factor).add(r, -factor).add(low).finish();
}

/// The second rule: a * (y % b) + low = (a*y + low) % (a*b), which is simpler if `low` joins a term of y.
std::optional<Expr> join_remainder(const Term& high, const Term& low) {
  if (!is_by_constant(*high.atom, Atom::Kind::Mod)) return std::nullopt;
  const int64_t base = low.atom->rhs.offset();
  const Expr whole = Sum().add(high.atom->lhs, base).add({1, low.atom}).finish();
  if (coefficient_in(whole, *low.atom) != 0) return std::nullopt;
  return mod(whole, high.atom->rhs * base) * low.coefficient;
}

}  // namespace

std::optional<Expr> join_digits(const Term& high, const Term& low) {
  if (!is_by_constant(*low.atom, Atom::Kind::Mod)) return std::nullopt;
  const int64_t base = low.atom->rhs.offset();
  if (high.coefficient % base != 0 || high.coefficient / base != low.coefficient) return std::nullopt;
  return high.atom->kind == Atom::Kind::Mod ? join_remainder(high, low) : join_quotient(high, low);
}

Expr floor_div(const Expr& a, const Expr& b) {
  if (!b.is_constant()) return divide_by_variable(a, b).quotient;
  if (a.is_constant()) return checked::floor_div(a.offset(), b.offset());
  if (b.offset() == 1) return a;
  checked::require_positive(b.offset());
  const Digits digits = pull_out_multiples(a, b.offset());
  return digits.high + reduced_quotient(digits.low, digits.base);
}

Expr mod(const Expr& a, const Expr& b) {
  if (!b.is_constant()) return divide_by_variable(a, b).rest;
  if (a.is_constant()) return checked::mod(a.offset(), b.offset());
  if (b.offset() == 1) return 0;
  checked::require_positive(b.offset());
  return reduced_remainder(pull_out_multiples(a, b.offset()).low, b.offset());
}

Expr ceil_div(const Expr& a, const Expr& b) { return floor_div(a - 1, b) + 1; }

}  // namespace fusee::sym
