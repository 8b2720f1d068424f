#include "sym/sum.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "sym/atom.h"
#include "sym/checked.h"
#include "sym/division.h"
#include "sym/polynomial.h"
#include "sym/work_limit.h"

namespace fusee::sym {
namespace {

// Most sums are addresses, with a term for each dimension of a tensor.
constexpr size_t kUsualTerms = 4;

}  // namespace

Expr Sum::shift(Expr expr, int64_t amount) {
  expr.offset_ = checked::add(expr.offset_, amount);
  return expr;
}

Sum& Sum::add(const Expr& expr, int64_t factor) {
  offset_ = checked::add(offset_, checked::mul(expr.offset(), factor));
  for (const Term& term : expr.terms()) add({checked::mul(term.coefficient, factor), term.atom});
  return *this;
}

Sum& Sum::add(Term term) {
  if (term.coefficient == 0) return *this;
  terms_.reserve(kUsualTerms);
  terms_.push_back(std::move(term));
  return *this;
}

Expr Sum::finish() {
  merge_like_terms();
  while (join_one_pair() || join_variable_digits()) merge_like_terms();
  Expr result = std::exchange(offset_, 0);
  if (!terms_.empty()) result.terms_ = std::make_shared<const std::vector<Term>>(std::exchange(terms_, {}));
  return result;
}

void Sum::merge_like_terms() {
  WorkLimit::count(terms_);
  std::ranges::sort(terms_, [](const Term& a, const Term& b) { return std::is_lt(compare(*a.atom, *b.atom)); });
  for (size_t i = 1; i < terms_.size(); ++i) {
    Term& previous = terms_[i - 1];
    if (previous.atom->hash != terms_[i].atom->hash || std::is_neq(compare(*previous.atom, *terms_[i].atom))) continue;
    terms_[i].coefficient = checked::add(terms_[i].coefficient, std::exchange(previous.coefficient, 0));
  }
  std::erase_if(terms_, [](const Term& term) { return term.coefficient == 0; });
}

bool Sum::join_one_pair() {
  for (Term& low : terms_) {
    if (low.atom->kind != Atom::Kind::Mod) continue;
    for (Term& high : terms_) {
      const std::optional<Expr> whole = join_digits(high, low);
      if (!whole) continue;
      high.coefficient = low.coefficient = 0;
      add(*whole);
      return true;
    }
  }
  return false;
}

/// c * b * (a // b) + c * (a % b) = c * a, where b is not constant.
bool Sum::join_variable_digits() {
  for (const Term& term : terms_) {
    if (term.atom->kind != Atom::Kind::Mul && term.atom->rhs.is_constant()) continue;
    for (const Factor& remainder : factors_of(term)) {
      if (remainder->kind != Atom::Kind::Mod || remainder->rhs.is_constant()) continue;
      const Expr quotient = make_atom(Atom::Kind::FloorDiv, remainder->lhs, remainder->rhs);
      if (quotient.is_constant()) continue;
      const Split low = split(terms_, *remainder);
      const Split high = split(low.rest, *quotient.terms()[0].atom);
      if (high.coefficient == 0 || high.coefficient != low.coefficient * remainder->rhs) continue;
      const Expr whole = low.coefficient * remainder->lhs;
      terms_ = high.rest;
      add(whole);
      return true;
    }
  }
  return false;
}

}  // namespace fusee::sym
