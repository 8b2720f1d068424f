// A scope's arithmetic. What it can, it writes as expressions, about which it can reason; the rest it derives.
#include <algorithm>
#include <optional>
#include <vector>

#include "sym/comparison.h"
#include "sym/overflow.h"
#include "sym/scope.h"
#include "sym/scope_state.h"

namespace fusee::sym {
namespace {

// Past these, arithmetic in a loop would make expressions of any size.
constexpr int kMostAtoms = 64;
constexpr int64_t kLargestPower = 4;
constexpr int64_t kLongestShift = 48;

bool is_tame(const Expr& expr) {
  int atoms = 0;
  expr.for_each_atom([&](const Atom&) { ++atoms; });
  return atoms <= kMostAtoms && is_moderate(expr.offset()) &&
         std::ranges::all_of(expr.terms(), is_moderate, &Term::coefficient);
}

bool is_constant_up_to(const Expr& expr, int64_t most) {
  return expr.is_constant() && expr.offset() >= 0 && expr.offset() <= most;
}

/// Expressions divide by positive numbers only, so the divisor's sign is guarded.
Expr divide_by_sign(Scope& scope, Function function, const Expr& a, const Expr& b) {
  const int64_t sign = scope.less(0, b) ? 1 : -1;
  scope.equal(b, 0);
  const Expr dividend = scope.resolve(a * sign);
  const Expr divisor = scope.resolve(b * sign);
  return function == Function::Mod ? mod(dividend, divisor) * sign : floor_div(dividend, divisor);
}

std::optional<Expr> power(const Expr& base, const Expr& exponent) {
  if (!is_constant_up_to(exponent, kLargestPower)) return std::nullopt;
  Expr result = 1;
  for (int64_t count = 0; count < exponent.offset(); ++count) {
    result = result * base;
    if (!is_tame(result)) return std::nullopt;
  }
  return result;
}

std::optional<Expr> shift(Function function, const Expr& a, const Expr& count) {
  if (!is_constant_up_to(count, kLongestShift)) return std::nullopt;
  const int64_t factor = int64_t{1} << count.offset();
  return function == Function::Shl ? a * factor : floor_div(a, factor);
}

std::optional<Expr> expression_for(Scope& scope, Function function, const Expr& a, const Expr& b) {
  switch (function) {
    case Function::Add: return a + b;
    case Function::Sub: return a - b;
    case Function::Mul: return a * b;
    case Function::Neg: return -a;
    case Function::Abs: return scope.resolve(max(a, -a));
    case Function::Min: return scope.resolve(min(a, b));
    case Function::Max: return scope.resolve(max(a, b));
    case Function::FloorDiv:
    case Function::Mod: return divide_by_sign(scope, function, a, b);
    case Function::Pow: return power(a, b);
    case Function::Shl:
    case Function::Shr: return shift(function, a, b);
    case Function::Round:
    case Function::Floor:
    case Function::Ceil:
    case Function::Trunc: return a;
    default: return std::nullopt;
  }
}

/// For a function of integers that gives an int.
std::optional<Expr> as_expression(Scope& scope, Function function, const Expr& a, const Expr& b) {
  if (function == Function::Min || function == Function::Max) {
    if (a.bounds().hi < b.bounds().lo) return function == Function::Min ? a : b;
    if (b.bounds().hi < a.bounds().lo) return function == Function::Min ? b : a;
  }
  if (!is_tame(a) || !is_tame(b)) return std::nullopt;
  return unless_overflow<Expr>([&]() -> std::optional<Expr> {
    std::optional<Expr> result = expression_for(scope, function, a, b);
    if (!result || !is_tame(*result)) return std::nullopt;
    scope.example(*result);  // Multiplied out, it may overflow where Python's steps did not.
    return result;
  });
}

/// And or Or of bools, of which one is constant.
std::optional<Number> short_circuit(Function function, const Number& a, const Number& b) {
  if (function != Function::And && function != Function::Or) return std::nullopt;
  const Number decisive = function == Function::Or;
  if (a.is_constant()) return a == decisive ? a : b;
  if (b.is_constant()) return b == decisive ? b : a;
  return std::nullopt;
}

/// The result, if it needs no parameter of its own.
std::optional<Number> simplified(Scope& scope, const Facts& facts, const Definition& definition, Number::Kind kind) {
  const auto& [function, operands] = definition;
  const Number& a = operands.front();
  const Number& b = operands.back();
  if (function == Function::ToFloat && a.is_float()) return a;
  if (a.is_float() || b.is_float() || kind == Number::Kind::Float) return std::nullopt;
  if (kind == Number::Kind::Int) return as_expression(scope, function, a.word(), b.word());
  if (compares_integers(definition)) return known_comparison(facts, function, a.word(), b.word());
  return short_circuit(function, a, b);
}

/// Most functions fail in several ways, which the caller may tell apart. Only the same operands make sure of the same.
void guard_failure(Scope& scope, const Definition& definition) {
  const Number& last = definition.operands.back();
  if (divides(definition.function) && scope.example(last).to_double() == 0) {
    scope.decide(last);
    return;
  }
  for (const Number& operand : definition.operands) scope.pin(operand);
}

}  // namespace

std::optional<Number> Scope::apply(Function function, std::span<const Number> operands) {
  Definition definition{function};
  std::vector<Number> examples;
  for (const Number& operand : operands) {
    examples.push_back(example(definition.operands.emplace_back(resolve(operand))));
  }
  std::optional<Number> result = compute(function, examples);
  if (definition.operands == examples) return result;
  if (!result) {
    guard_failure(*this, definition);
    return result;
  }
  if (function == Function::Copy) {
    state_->facts.require(definition.operands[0]);
    return definition.operands[0];
  }
  if (function == Function::Pow && result->is_float() && std::ranges::none_of(operands, &Number::is_float)) {
    less(operands[1].word(), 0);
    return apply(Function::MathPow, operands);
  }
  if (std::optional<Number> simple = simplified(*this, state_->facts, definition, result->kind())) return simple;
  return state_->facts.parameters().derive(definition);
}

}  // namespace fusee::sym
