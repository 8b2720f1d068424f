// Questions about an expression, substitution and evaluation.
#include "sym/expr.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

#include "sym/atom.h"
#include "sym/checked.h"
#include "sym/sum.h"

namespace fusee::sym {
namespace {

using Replacement = std::function<std::optional<Expr>(int id)>;

Expr apply(Atom::Kind kind, const Expr& lhs, const Expr& rhs) {
  switch (kind) {
    case Atom::Kind::Mul: return lhs * rhs;
    case Atom::Kind::FloorDiv: return floor_div(lhs, rhs);
    case Atom::Kind::Mod: return mod(lhs, rhs);
    case Atom::Kind::Min: return min(lhs, rhs);
    case Atom::Kind::Max: return max(lhs, rhs);
    case Atom::Kind::Symbol: break;
  }
  throw std::logic_error("a symbol has no operands");
}

bool mentions(const Atom& atom, int id) {
  return atom.kind == Atom::Kind::Symbol ? atom.id == id : atom.lhs.depends_on(id) || atom.rhs.depends_on(id);
}

/// Nothing if the atom stays as it is.
std::optional<Expr> replace_in(const Atom& atom, const Replacement& replacement) {
  if (atom.kind == Atom::Kind::Symbol) {
    std::optional<Expr> value = replacement(atom.id);
    const bool is_itself = value && value->offset() == 0 && value->terms().size() == 1 &&
                           value->terms()[0].coefficient == 1 && std::is_eq(compare(*value->terms()[0].atom, atom));
    if (is_itself) value.reset();
    return value;
  }
  const Expr lhs = atom.lhs.substitute(replacement);
  const Expr rhs = atom.rhs.substitute(replacement);
  if (lhs == atom.lhs && rhs == atom.rhs) return std::nullopt;
  return apply(atom.kind, lhs, rhs);
}

int64_t value_of(const Atom& atom, std::span<const int64_t> values) {
  if (atom.kind != Atom::Kind::Symbol) {
    return apply(atom.kind, atom.lhs.evaluate(values), atom.rhs.evaluate(values)).offset();
  }
  if (std::cmp_greater_equal(atom.id, values.size()))
    throw std::logic_error("no value for s" + std::to_string(atom.id));
  return values[atom.id];
}

}  // namespace

Expr::Expr(const Term& term) {
  if (term.coefficient != 0) terms_ = std::make_shared<const std::vector<Term>>(1, term);
}

int64_t Expr::value() const {
  if (!is_constant()) throw std::logic_error("a size or an index is not constant");
  return offset_;
}

size_t Expr::hash() const {
  size_t seed = mix(0, offset_);
  for (const Term& term : terms()) seed = mix(mix(seed, term.atom->hash), term.coefficient);
  return seed;
}

bool Expr::operator==(const Expr& other) const {
  const auto same = [](const Term& a, const Term& b) {
    return a.coefficient == b.coefficient && a.atom->hash == b.atom->hash && std::is_eq(compare(*a.atom, *b.atom));
  };
  return offset_ == other.offset_ && (terms_ == other.terms_ || std::ranges::equal(terms(), other.terms(), same));
}

bool Expr::depends_on(int id) const {
  return std::ranges::any_of(terms(), [id](const Term& term) { return mentions(*term.atom, id); });
}

std::optional<int64_t> Expr::stride(int id) const {
  int64_t stride = 0;
  for (const Term& term : terms()) {
    if (!mentions(*term.atom, id)) continue;
    if (term.atom->kind != Atom::Kind::Symbol) return std::nullopt;
    stride = checked::add(stride, term.coefficient);
  }
  return stride;
}

void Expr::for_each_atom(const std::function<void(const Atom&)>& visit) const {
  for (const Term& term : terms()) {
    term.atom->lhs.for_each_atom(visit);
    term.atom->rhs.for_each_atom(visit);
    visit(*term.atom);
  }
}

Expr Expr::substitute(const Replacement& replacement) const {
  const std::span<const Term> all = terms();
  Sum sum;
  size_t added = 0;  // Terms that stay are added only once another has changed.
  for (size_t i = 0; i < all.size(); ++i) {
    const std::optional<Expr> value = replace_in(*all[i].atom, replacement);
    if (!value) continue;
    for (const Term& kept : all.subspan(added, i - added)) sum.add(kept);
    sum.add(*value, all[i].coefficient);
    added = i + 1;
  }
  if (added == 0) return *this;
  for (const Term& kept : all.subspan(added)) sum.add(kept);
  return sum.add(offset_).finish();
}

Expr Expr::substitute(std::span<const Expr> replacements) const {
  return substitute(
      [&](int id) { return std::cmp_less(id, replacements.size()) ? std::optional(replacements[id]) : std::nullopt; });
}

int64_t Expr::evaluate(std::span<const int64_t> values) const {
  int64_t sum = offset_;
  for (const Term& term : terms())
    sum = checked::add(sum, checked::mul(term.coefficient, value_of(*term.atom, values)));
  return sum;
}

Exprs constants(std::span<const int64_t> numbers) { return {numbers.begin(), numbers.end()}; }

std::vector<int64_t> values(std::span<const Expr> exprs) {
  std::vector<int64_t> numbers(exprs.size());
  std::ranges::transform(exprs, numbers.begin(), &Expr::value);
  return numbers;
}

}  // namespace fusee::sym
