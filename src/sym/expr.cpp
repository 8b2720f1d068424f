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

using Replacement = std::function<std::optional<Expr>(const Atom&)>;

bool mentions(const Atom& atom, int id) {
  if (atom.is_uniform) return false;
  return atom.is_leaf() ? atom.id == id : atom.lhs.depends_on(id) || atom.rhs.depends_on(id);
}

/// A new estimate is a change too.
bool is_unchanged(const Expr& now, const Expr& before) { return now == before && now.estimate() == before.estimate(); }

/// Nothing if the atom stays as it is.
std::optional<Expr> replace_in(const Atom& atom, const Replacement& replacement) {
  if (std::optional<Expr> value = replacement(atom)) {
    const bool is_itself = value->offset() == 0 && value->terms().size() == 1 && value->terms()[0].coefficient == 1 &&
                           value->terms()[0].atom->estimate == atom.estimate &&
                           std::is_eq(compare(*value->terms()[0].atom, atom));
    if (is_itself) value.reset();
    return value;
  }
  if (atom.is_leaf()) {
    const Expr extent = atom.extent.rewrite(replacement);
    return extent == atom.extent ? std::nullopt : std::optional(Expr::index(atom.id, extent));
  }
  const Expr lhs = atom.lhs.rewrite(replacement);
  const Expr rhs = atom.rhs.rewrite(replacement);
  if (is_unchanged(lhs, atom.lhs) && is_unchanged(rhs, atom.rhs)) return std::nullopt;
  return apply(atom.kind, lhs, rhs);
}

int64_t value_of(const Atom& atom, std::span<const int64_t> symbols, std::span<const int64_t> parameters) {
  if (!atom.is_leaf()) {
    return apply(atom.kind, atom.lhs.evaluate(symbols, parameters), atom.rhs.evaluate(symbols, parameters)).offset();
  }
  const std::span<const int64_t> values = atom.is_uniform ? parameters : symbols;
  const int position = atom.is_uniform ? atom.parameter : atom.id;
  if (std::cmp_greater_equal(position, values.size())) throw std::logic_error("a symbol or a parameter has no value");
  return values[position];
}

}  // namespace

Expr apply(Atom::Kind kind, const Expr& lhs, const Expr& rhs) {
  switch (kind) {
    case Atom::Kind::Mul: return lhs * rhs;
    case Atom::Kind::FloorDiv: return floor_div(lhs, rhs);
    case Atom::Kind::Mod: return mod(lhs, rhs);
    case Atom::Kind::Min: return min(lhs, rhs);
    case Atom::Kind::Max: return max(lhs, rhs);
    default: throw std::logic_error("a symbol has no operands");
  }
}

Expr::Expr(const Term& term) {
  if (term.coefficient != 0) terms_ = std::make_shared<const std::vector<Term>>(1, term);
}

bool Expr::is_uniform() const {
  return std::ranges::all_of(terms(), [](const Term& term) { return term.atom->is_uniform; });
}

std::optional<int> Expr::as_parameter() const {
  if (offset_ != 0 || terms().size() != 1 || terms()[0].coefficient != 1) return std::nullopt;
  const Atom& atom = *terms()[0].atom;
  return atom.kind == Atom::Kind::Parameter ? std::optional(atom.parameter) : std::nullopt;
}

int64_t Expr::value() const {
  if (!is_constant()) throw NotConstant();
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

std::optional<Expr> Expr::slope(int id) const {
  Sum slope;
  for (const Term& term : terms()) {
    if (!mentions(*term.atom, id)) continue;
    // The uniform factors of a product come first.
    const Atom& atom = *term.atom;
    const bool is_scaled = atom.kind == Atom::Kind::Mul && atom.lhs.is_uniform() && atom.rhs.stride(id) == 1;
    if (!atom.is_leaf() && !is_scaled) return std::nullopt;
    slope.add(is_scaled ? atom.lhs : 1, term.coefficient);
  }
  return slope.finish();
}

void Expr::for_each_atom(const std::function<void(const Atom&)>& visit) const {
  for (const Term& term : terms()) {
    if (!term.atom->is_leaf()) {
      term.atom->lhs.for_each_atom(visit);
      term.atom->rhs.for_each_atom(visit);
    }
    visit(*term.atom);
  }
}

Expr Expr::rewrite(const Replacement& replacement) const {
  const std::span<const Term> all = terms();
  Sum sum;
  size_t added = 0;  // Terms that stay are added only once another has changed.
  for (size_t i = 0; i < all.size(); ++i) {
    const std::optional<Expr> value = replace_in(*all[i].atom, replacement);
    if (!value) continue;
    if (all.size() == 1 && all[0].coefficient == 1) return *value + offset_;
    for (const Term& kept : all.subspan(added, i - added)) sum.add(kept);
    sum.add(*value, all[i].coefficient);
    added = i + 1;
  }
  if (added == 0) return *this;
  for (const Term& kept : all.subspan(added)) sum.add(kept);
  return sum.add(offset_).finish();
}

Expr Expr::substitute(const std::function<std::optional<Expr>(int id)>& replacement) const {
  return rewrite([&](const Atom& atom) { return atom.id >= 0 ? replacement(atom.id) : std::nullopt; });
}

Expr Expr::substitute(std::span<const Expr> replacements) const {
  return rewrite([&](const Atom& atom) {
    const bool is_given = atom.id >= 0 && std::cmp_less(atom.id, replacements.size());
    return is_given ? std::optional(replacements[atom.id]) : std::nullopt;
  });
}

int64_t Expr::evaluate(std::span<const int64_t> values, std::span<const int64_t> parameters) const {
  int64_t sum = offset_;
  for (const Term& term : terms())
    sum = checked::add(sum, checked::mul(term.coefficient, value_of(*term.atom, values, parameters)));
  return sum;
}

Exprs constants(std::span<const int64_t> numbers) { return {numbers.begin(), numbers.end()}; }

std::vector<int64_t> values(std::span<const Expr> exprs) {
  std::vector<int64_t> numbers(exprs.size());
  std::ranges::transform(exprs, numbers.begin(), &Expr::value);
  return numbers;
}

}  // namespace fusee::sym
