#include "sym/facts.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <tuple>
#include <utility>

#include "sym/algebra.h"
#include "sym/comparison.h"
#include "sym/overflow.h"

namespace fusee::sym {
namespace {

bool is_uniform_extremum(const Atom& atom) {
  return atom.is_uniform && (atom.kind == Atom::Kind::Min || atom.kind == Atom::Kind::Max);
}

template <class Test>
bool any_atom(const Expr& expr, Test test) {
  bool found = false;
  expr.for_each_atom([&](const Atom& atom) { found = found || test(atom); });
  return found;
}

}  // namespace

void Facts::Fact::trim() {
  const auto is_absorbed = [this](Bounds hole) {
    if (is_empty(intersect(hole, range))) return true;
    if (hole.lo > range.lo && hole.hi < range.hi) return false;
    range = intersect(range, hole.lo <= range.lo ? from(hole.hi + 1) : up_to(hole.lo - 1));
    return true;
  };
  for (size_t count = 0; count != holes.size();) {
    count = holes.size();
    std::erase_if(holes, is_absorbed);
  }
}

Expr Facts::resolve(const Expr& expr) const {
  if (expr.is_constant()) return expr;
  const auto update = [this](const Atom& atom) -> std::optional<Expr> {
    if (!is_uniform_extremum(atom)) return parameters_.update(atom);
    const Expr a = resolve(atom.lhs);
    const Expr b = resolve(atom.rhs);
    const bool is_min = atom.kind == Atom::Kind::Min;
    if (is_ordered(a, b)) return is_min ? a : b;
    if (is_ordered(b, a)) return is_min ? b : a;
    return is_min ? min(a, b) : max(a, b);
  };
  const auto rewrite = [&] {
    Expr resolved = expr.rewrite(update);
    // Multiplied out anew, it may overflow where it did not before.
    if (resolved != expr && resolved.is_uniform()) parameters_.example(resolved);
    return resolved;
  };
  return unless_overflow<Expr>(rewrite).value_or(expr);
}

Expr Facts::settle(const Expr& expr) {
  return resolve(resolve(expr).rewrite(
      [this](const Atom& atom) { return is_uniform_extremum(atom) ? std::optional(settle(atom)) : std::nullopt; }));
}

Expr Facts::settle(const Atom& extremum) {
  Expr chosen = settle(extremum.lhs);
  Expr other = settle(extremum.rhs);
  const bool is_min = extremum.kind == Atom::Kind::Min;
  // At a tie either would do. The estimates tell which is likelier to serve other calls, and so does not being
  // constant.
  const auto rank = [&](const Expr& e) {
    return std::tuple(parameters_.example(e), e.estimate(), e.is_constant() == is_min);
  };
  if (is_min ? rank(other) < rank(chosen) : rank(other) > rank(chosen)) std::swap(chosen, other);
  decide_comparison(*this, Function::Le, resolve(is_min ? chosen : other), resolve(is_min ? other : chosen));
  return chosen;
}

std::optional<Claim> Facts::claim(const Expr& a, const Expr& b, Bounds range) const {
  return unless_overflow<Claim>([&] {
    Claim claim = normalise(a - b, range);
    parameters_.example(claim.form);  // A guard must not overflow in the call that made it.
    return claim;
  });
}

bool Facts::entails(const Expr& form, Bounds range) const {
  Bounds have = form.bounds();
  if (const auto found = facts_.find(form); found != facts_.end()) have = intersect(have, found->second.range);
  if (contains(range, have)) return true;
  // For a linear form the bounds are exact.
  if (form.is_constant() || form.terms().back().atom->is_leaf()) return false;
  const auto prove = [&] {
    return (have.lo >= range.lo || is_at_most(range.lo, form)) && (have.hi <= range.hi || is_at_most(form, range.hi));
  };
  return unless_overflow<bool>(prove).value_or(false);
}

bool Facts::is_ordered(const Expr& lesser, const Expr& greater) const {
  const std::optional<Claim> order = claim(lesser, greater, up_to(0));
  return order && entails(order->form, order->range);
}

std::optional<bool> Facts::known(const Claim& claim) const {
  const auto& [form, range] = claim;
  if (is_empty(range)) return false;
  const int64_t example = parameters_.example(form);
  if (contains(range, {example, example})) return entails(form, range) ? std::optional(true) : std::nullopt;
  const auto found = facts_.find(form);
  const auto covers = [&](Bounds hole) { return contains(hole, claim.range); };
  if (found != facts_.end() && std::ranges::any_of(found->second.holes, covers)) return false;
  return entails(form, example < range.lo ? up_to(range.lo - 1) : from(range.hi + 1)) ? std::optional(false)
                                                                                      : std::nullopt;
}

bool Facts::decide(const Claim& claim) {
  if (const std::optional<bool> truth = known(claim)) return *truth;
  const int64_t example = parameters_.example(claim.form);
  const bool truth = contains(claim.range, {example, example});
  transcript_->note({claim.form, claim.range, truth});
  learn(claim, truth);
  return truth;
}

void Facts::pin(int parameter) {
  const Expr word = Expr::parameter(parameter, kUnbounded);
  const int64_t example = parameters_.example(word);
  transcript_->note({{parameters_[parameter].kind, word}, {example, example}});
  narrow(parameter, {example, example});
}

void Facts::conclude(int parameter, int64_t word) {
  parameters_.conclude(parameter, word);
  revise();
}

void Facts::restore(const Condition& condition) {
  const std::optional<Claim> normal = claim(condition.subject.word(), 0, condition.range);
  if (!normal || normal->form.is_constant() || condition.range == kUnbounded) {
    opaque_.push_back(condition);
    return;
  }
  Fact& fact = facts_[normal->form];
  fact.range =
      intersect(intersect(fact.range, normal->form.bounds()), condition.is_inside ? normal->range : kUnbounded);
  if (!condition.is_inside) fact.holes.push_back(normal->range);
}

/// For what holds at the examples.
void Facts::assume(const Expr& expr, Bounds range, bool is_inside) {
  if (range == kUnbounded) return;
  if (const std::optional<Claim> normal = claim(resolve(expr), 0, range)) {
    decide(*normal);
  } else {
    opaque_.push_back({expr, range, is_inside});
  }
}

/// The fact goes on the list first. If its consequences say it all, `revise` takes it off again.
void Facts::learn(const Claim& claim, bool is_inside) {
  const Expr& form = claim.form;
  Fact& fact = facts_[form];
  fact.range = intersect(fact.range, is_inside ? intersect(claim.range, form.bounds()) : form.bounds());
  if (!is_inside) fact.holes.push_back(claim.range);
  fact.trim();

  const Bounds range = fact.range;
  if (range == form.bounds()) return;
  if (const std::optional<int> parameter = form.as_parameter()) {
    narrow(*parameter, range);
    return;
  }
  if (const Atom* atom = as_atom(form)) bound_operands(*atom, beyond(range, form.bounds()));
  if (range.lo == range.hi && facts_.contains(form)) solve(form, range.lo);
}

void Facts::narrow(int parameter, Bounds bounds) {
  const Bounds before = parameters_[parameter].bounds;
  parameters_.narrow(parameter, bounds);
  if (parameters_[parameter].bounds != before) revise();
}

void Facts::bound_operands(const Atom& atom, Bounds range) {
  for (const auto& [operand, other] :
       {std::pair(atom.lhs, atom.rhs.bounds()), std::pair(atom.rhs, atom.lhs.bounds())}) {
    if (atom.kind == Atom::Kind::Min) {
      assume(operand, {range.lo, other.lo > range.hi ? range.hi : kUnbounded.hi});
    } else if (atom.kind == Atom::Kind::Max) {
      assume(operand, {other.hi < range.lo ? range.lo : kUnbounded.lo, range.hi});
    } else if (atom.kind == Atom::Kind::Mul && other.lo >= 0 && range.lo > 0) {
      const bool is_least = range.hi == atom.bounds.lo;
      assume(operand, {1, is_least ? operand.bounds().lo : kUnbounded.hi});
    }
  }
}

/// Learns anew the facts whose parameters have changed.
void Facts::revise() {
  std::vector<std::pair<Expr, Fact>> outdated;
  std::erase_if(facts_, [&](const auto& entry) {
    if (!parameters_.is_outdated(entry.first)) return false;
    outdated.emplace_back(entry);
    return true;
  });
  for (const auto& [form, fact] : outdated) {
    assume(form, beyond(fact.range, form.bounds()));
    for (const Bounds hole : fact.holes) assume(form, hole, false);
  }
}

void Facts::solve(const Expr& form, int64_t value) {
  if (any_atom(form, is_uniform_extremum)) {
    if (const Expr settled = unless_overflow<Expr>([&] { return settle(form); }).value_or(form); settled != form) {
      facts_.erase(form);
      assume(settled, {value, value});
    }
    return;
  }
  if (const Atom* atom = as_atom(form); atom != nullptr && atom->kind == Atom::Kind::Mod) {
    solve_remainder(*atom);
    return;
  }
  const int stage = parameters_.stage_of(form);
  for (const Term& term : std::views::reverse(form.terms())) {
    const int parameter = term.atom->parameter;
    if (!is_replaceable(parameter) || std::abs(term.coefficient) != 1 || parameters_[parameter].stage < stage) continue;
    const Expr rest = form - Expr(term);
    if (any_atom(rest, [&](const Atom& atom) { return atom.parameter == parameter; })) continue;
    replace(parameter, (value - rest) * term.coefficient);
    return;
  }
}

/// If `(p + k) % c` is settled, so is `p % c`, and p is `c*q + p % c`.
void Facts::solve_remainder(const Atom& remainder) {
  const Expr dividend = remainder.lhs - remainder.lhs.offset();
  const int parameter = dividend.as_parameter().value_or(-1);
  if (!is_replaceable(parameter) || !remainder.rhs.is_constant()) return;
  const Expr quotient = parameters_.name(floor_div(dividend, remainder.rhs));
  if (quotient == dividend) return;
  replace(parameter, quotient * remainder.rhs + mod(parameters_.example(dividend), remainder.rhs));
}

bool Facts::is_replaceable(int parameter) const {
  return parameter >= 0 && parameters_[parameter].kind == Number::Kind::Int &&
         parameters_[parameter].current.as_parameter() == parameter;
}

void Facts::replace(int parameter, const Expr& value) {
  Bounds bounds = parameters_[parameter].bounds;
  // That a size is not huge is not worth a guard on the sum or the product that replaces it.
  if (bounds.hi == parameters_[parameter].nature.hi && !value.as_parameter()) bounds.hi = kUnbounded.hi;
  parameters_.replace(parameter, value);
  assume(value, bounds);
  revise();
}

std::vector<Condition> Facts::conditions() const {
  std::vector<Condition> conditions = parameters_.conditions();
  for (const auto& [form, fact] : facts_) {
    if (const Bounds range = beyond(fact.range, form.bounds()); range != kUnbounded)
      conditions.push_back({form, range});
    for (const Bounds hole : fact.holes) conditions.push_back({form, hole, false});
  }
  conditions.insert(conditions.end(), opaque_.begin(), opaque_.end());
  return conditions;
}

}  // namespace fusee::sym
