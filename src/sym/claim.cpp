#include "sym/claim.h"

#include <optional>
#include <stdexcept>

#include "sym/algebra.h"
#include "sym/checked.h"
#include "sym/sum.h"

namespace fusee::sym {
namespace {

int64_t moderate(int64_t number) {
  if (!is_moderate(number)) throw std::overflow_error("a bound is too large to reason about");
  return number;
}

/// Moves each end that is not open.
template <class MoveLo, class MoveHi>
Bounds move_ends(Bounds range, MoveLo move_lo, MoveHi move_hi) {
  return {range.lo == kUnbounded.lo ? range.lo : moderate(move_lo(moderate(range.lo))),
          range.hi == kUnbounded.hi ? range.hi : moderate(move_hi(moderate(range.hi)))};
}

Bounds negate(Bounds range) {
  return {range.hi == kUnbounded.hi ? kUnbounded.lo : -range.hi, range.lo == kUnbounded.lo ? kUnbounded.hi : -range.lo};
}

bool is_quotient(const Atom& atom) { return atom.kind == Atom::Kind::FloorDiv && atom.rhs.is_constant(); }

/// `x - c*(x // c)` is `x % c`.
Expr prefer_remainder(const Expr& expr) {
  for (const Term& term : expr.terms()) {
    const Atom& atom = *term.atom;
    if (!is_quotient(atom) || term.coefficient % atom.rhs.offset() != 0) continue;
    Expr other = expr - Expr(term) + (atom.lhs - mod(atom.lhs, atom.rhs)) * (term.coefficient / atom.rhs.offset());
    if (other.terms().size() < expr.terms().size()) return other;
  }
  return expr;
}

Claim without_offset(const Expr& expr, Bounds range) {
  const int64_t offset = moderate(expr.offset());
  const auto shift = [offset](int64_t end) { return end - offset; };
  return {expr - offset, move_ends(range, shift, shift)};
}

Claim without_content(const Claim& claim) {
  const int64_t factor = content(claim.form);
  const bool flips = claim.form.terms().front().coefficient < 0;
  if (factor == 1 && !flips) return claim;
  Sum form;
  for (const Term& term : claim.form.terms()) {
    form.add({moderate(term.coefficient) / (flips ? -factor : factor), term.atom});
  }
  return {form.finish(), move_ends(
                             flips ? negate(claim.range) : claim.range,
                             [factor](int64_t lo) { return -checked::floor_div(-lo, factor); },
                             [factor](int64_t hi) { return checked::floor_div(hi, factor); })};
}

/// A positive factor of all terms has no say in the sign.
std::optional<Expr> without_positive_factor(const Claim& claim) {
  const auto [lo, hi] = claim.range;
  const bool is_sign = (lo == kUnbounded.lo || lo == 0 || lo == 1) && (hi == kUnbounded.hi || hi == 0 || hi == -1);
  const Term& last = claim.form.terms().back();
  if (!is_sign || last.atom->kind != Atom::Kind::Mul) return std::nullopt;
  const auto divided_by = [&](const Expr& factor) {
    return factor.bounds().lo > 0 ? exact_quotient(claim.form, factor) : std::nullopt;
  };
  const Atom* product = last.atom.get();
  for (;; product = as_atom(product->lhs)) {
    if (std::optional<Expr> rest = divided_by(product->rhs)) return rest;
    if (as_atom(product->lhs)->kind != Atom::Kind::Mul) return divided_by(product->lhs);
  }
}

}  // namespace

Bounds beyond(Bounds range, Bounds given) {
  if (range.lo == range.hi) return range;
  return {range.lo > given.lo ? range.lo : kUnbounded.lo, range.hi < given.hi ? range.hi : kUnbounded.hi};
}

const Atom* as_atom(const Expr& expr) {
  const std::span<const Term> terms = expr.terms();
  return expr.offset() == 0 && terms.size() == 1 && terms[0].coefficient == 1 ? terms[0].atom.get() : nullptr;
}

Claim normalise(const Expr& expr, Bounds range) {
  Claim claim = without_offset(prefer_remainder(expr), range);
  if (claim.form.is_constant()) return claim;
  claim = without_content(claim);
  if (const std::optional<Expr> rest = without_positive_factor(claim)) return normalise(*rest, claim.range);

  const Atom* atom = as_atom(claim.form);
  if (atom == nullptr || !is_quotient(*atom)) return claim;
  const int64_t divisor = atom->rhs.offset();
  return normalise(atom->lhs, move_ends(
                                  claim.range, [divisor](int64_t lo) { return checked::mul(lo, divisor); },
                                  [divisor](int64_t hi) { return checked::add(checked::mul(hi + 1, divisor), -1); }));
}

}  // namespace fusee::sym
