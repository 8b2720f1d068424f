#include "sym/polynomial.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "sym/algebra.h"
#include "sym/atom.h"
#include "sym/sum.h"

namespace fusee::sym {
namespace {

/// Each step of a long division takes away one term, and may add others.
constexpr int kMaxDivisionSteps = 64;

bool take_out(Factors& factors, const Atom& atom) {
  const auto found =
      std::ranges::find_if(factors, [&](const Factor& each) { return std::is_eq(compare(*each, atom)); });
  if (found == factors.end()) return false;
  factors.erase(found);
  return true;
}

std::optional<Expr> divide_term(const Term& term, const Term& divisor) {
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  Factors factors = factors_of(term);
  for (const Factor& factor : factors_of(divisor)) {
    if (!take_out(factors, *factor)) return std::nullopt;
  }
  return monomial(std::move(factors)) * (term.coefficient / divisor.coefficient);
}

Division divide_by_constant(const Expr& a, int64_t b) {
  Sum quotient;
  Sum rest;
  for (const Term& term : a.terms())
    term.coefficient % b == 0 ? quotient.add({term.coefficient / b, term.atom}) : rest.add(term);
  return {quotient.add(a.offset() / b).finish(), rest.add(a.offset() % b).finish()};
}

}  // namespace

Factors factors_of(const Term& term) {
  if (term.atom->kind != Atom::Kind::Mul) return {term.atom};
  Factors factors = factors_of(term.atom->lhs.terms()[0]);
  factors.push_back(term.atom->rhs.terms()[0].atom);
  return factors;
}

Expr monomial(Factors factors) {
  if (factors.empty()) return 1;
  std::ranges::sort(factors, [](const Factor& a, const Factor& b) {
    return a->is_uniform != b->is_uniform ? a->is_uniform : std::is_lt(compare(*a, *b));
  });
  Expr product(Term{1, factors.front()});
  for (const Factor& factor : std::span(factors).subspan(1))
    product = make_atom(Atom::Kind::Mul, product, Expr(Term{1, factor}));
  return product;
}

Split split(std::span<const Term> terms, const Atom& factor) {
  Sum coefficient;
  std::vector<Term> rest;
  for (const Term& term : terms) {
    if (Factors factors = factors_of(term); take_out(factors, factor)) {
      coefficient.add(monomial(std::move(factors)), term.coefficient);
    } else {
      rest.push_back(term);
    }
  }
  return {coefficient.finish(), std::move(rest)};
}

Division divide(const Expr& a, const Expr& b) {
  if (b.is_constant()) return divide_by_constant(a, b.offset());
  const Term& leading =
      *std::ranges::max_element(b.terms(), {}, [](const Term& term) { return factors_of(term).size(); });
  Division division{0, a};
  for (int step = 0; step < kMaxDivisionSteps; ++step) {
    std::optional<Expr> part;
    for (const Term& term : division.rest.terms()) {
      part = divide_term(term, leading);
      if (part) break;
    }
    if (!part) break;
    division = {division.quotient + *part, division.rest - *part * b};
  }
  return division;
}

std::optional<Expr> exact_quotient(const Expr& a, const Expr& b) {
  if (b == 0) return std::nullopt;
  Division division = divide(a, b);
  return division.rest == 0 ? std::optional(std::move(division.quotient)) : std::nullopt;
}

int64_t content(const Expr& expr) {
  int64_t common = expr.offset();
  for (const Term& term : expr.terms()) common = std::gcd(common, term.coefficient);
  return std::abs(common);
}

bool is_affine(const Expr& expr) {
  const auto is_symbol = [](const Atom& atom) { return atom.kind == Atom::Kind::Symbol; };
  return std::ranges::all_of(expr.terms(), [&](const Term& term) {
    const Atom& atom = *term.atom;
    return atom.is_uniform || is_symbol(atom) ||
           (atom.kind == Atom::Kind::Mul && atom.lhs.is_uniform() && is_symbol(*atom.rhs.terms()[0].atom));
  });
}

}  // namespace fusee::sym
