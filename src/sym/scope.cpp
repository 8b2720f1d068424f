// A scope's parameters and questions. Its arithmetic is in scope_apply.cpp.
#include "sym/scope.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "sym/comparison.h"
#include "sym/scope_state.h"

namespace fusee::sym {
namespace {

/// Null unless it is a derived bool.
const Definition* definition_of(const Parameters& parameters, const Number& number) {
  const std::optional<int> parameter = number.word().as_parameter();
  if (!parameter) return nullptr;
  const Parameter& found = parameters[*parameter];
  return found.kind == Number::Kind::Bool && !found.is_free() ? &found.definition : nullptr;
}

bool is_connective(Function function) { return function == Function::And || function == Function::Or; }

std::optional<bool> negated(std::optional<bool> truth) { return truth ? std::optional(!*truth) : std::nullopt; }

std::optional<bool> known_connective(const Scope& scope, const Definition& definition) {
  const bool decisive = definition.function == Function::Or;
  const std::optional<bool> a = scope.known(definition.operands[0]);
  if (a == decisive) return a;
  const std::optional<bool> b = scope.known(definition.operands[1]);
  return a || b == decisive ? b : std::nullopt;
}

/// Guards the operands of a bool whose example is `truth`, if that says neither more nor less than guarding the bool.
bool decide_operands(Scope& scope, const Definition& definition, bool truth) {
  const std::vector<Number>& operands = definition.operands;
  if (definition.function == Function::Not && !operands[0].is_float()) {
    scope.decide(operands[0]);
    return true;
  }
  if (!is_connective(definition.function)) return false;
  const bool takes_both = truth == (definition.function == Function::And);
  if (!takes_both && !scope.known(operands[0]) && !scope.known(operands[1])) return false;
  for (const Number& operand : operands) scope.decide(operand);
  return true;
}

}  // namespace

std::vector<Condition> Scope::State::conditions() const {
  if (!inherited) return facts.conditions();
  const auto hash = [](const Condition& condition) { return condition.subject.word().hash(); };
  const std::unordered_set<Condition, decltype(hash)> guards(inherited->begin(), inherited->end());
  std::vector<Condition> all = *inherited;
  for (Condition& condition : facts.conditions()) {
    if (guards.contains(condition)) continue;
    condition.is_assumption = true;
    all.push_back(std::move(condition));
  }
  return all;
}

Scope::Scope() : state_(std::make_unique<State>()) {}
Scope::Scope(const Scope& other) : state_(std::make_unique<State>(*other.state_)) {}
Scope::~Scope() = default;

Number Scope::add_input(const Number& example, std::optional<Bounds> bounds) {
  return state_->facts.parameters().add_free(example, bounds, /*is_datum=*/false);
}

Number Scope::add_datum(const Number& example, std::optional<Bounds> bounds) {
  return state_->facts.parameters().add_free(example, bounds, /*is_datum=*/true);
}

int Scope::parameter_count() const { return state_->facts.parameters().size(); }
Number::Kind Scope::kind_of(int parameter) const { return state_->facts.parameters()[parameter].kind; }
Expr Scope::parameter(int number, Bounds bounds) const { return state_->facts.parameters().within(number, bounds); }
int Scope::free_count() const { return state_->facts.parameters().free_count(); }
int Scope::slot_of(int parameter) const { return state_->facts.parameters()[parameter].slot; }
bool Scope::has_data() const { return state_->facts.parameters().data_count() > 0; }
int Scope::stage_of(const Expr& expr) const { return state_->facts.parameters().stage_of(expr); }
int64_t Scope::example(const Expr& expr) const { return state_->facts.parameters().example(expr); }
Expr Scope::resolve(const Expr& expr) const { return state_->facts.resolve(expr); }
Expr Scope::settle(const Expr& expr) { return expr.is_constant() ? expr : state_->facts.settle(expr); }

Number Scope::name(const Number& number) {
  return {number.kind(), state_->facts.parameters().name(resolve(number.word()))};
}

std::optional<bool> Scope::known(const Number& condition) const {
  const Facts& facts = state_->facts;
  const Number number = resolve(condition);
  if (number.is_constant()) return number.to_double() != 0;
  if (number.is_float()) {
    const std::optional<Number> is_zero = facts.parameters().find({Function::Not, {number}});
    return is_zero && is_zero->is_constant() ? std::optional(is_zero->word() == 0) : std::nullopt;
  }
  const Definition* definition = definition_of(facts.parameters(), number);
  if (definition == nullptr) return known_comparison(facts, Function::Ne, number.word(), 0);
  const auto& [function, operands] = *definition;
  if (compares_integers(*definition)) {
    return known_comparison(facts, function, resolve(operands[0].word()), resolve(operands[1].word()));
  }
  if (function == Function::Not) return negated(known(operands[0]));
  return is_connective(function) ? known_connective(*this, *definition) : std::nullopt;
}

bool Scope::decide(const Number& condition) {
  Facts& facts = state_->facts;
  const Number number = resolve(condition);
  if (number.is_constant()) return number.to_double() != 0;
  if (number.is_float()) return !decide(facts.parameters().derive({Function::Not, {number}}));
  const Definition* found = definition_of(facts.parameters(), number);
  if (found == nullptr) return !equal(number.word(), 0);

  const Definition definition = *found;  // The table may grow.
  const int parameter = *number.word().as_parameter();
  const bool truth = example(number.word()) != 0;
  if (compares_integers(definition)) {
    decide_comparison(facts, definition.function, resolve(definition.operands[0].word()),
                      resolve(definition.operands[1].word()));
  } else if (!known(number) && !decide_operands(*this, definition, truth)) {
    facts.pin(parameter);
  }
  facts.conclude(parameter, truth);
  return truth;
}

bool Scope::equal(const Expr& a, const Expr& b) {
  return a == b || decide_comparison(state_->facts, Function::Eq, resolve(a), resolve(b));
}

bool Scope::less(const Expr& a, const Expr& b) {
  return decide_comparison(state_->facts, Function::Lt, resolve(a), resolve(b));
}

int64_t Scope::pin(const Expr& expr) {
  const Expr word = resolve(expr);
  const int64_t value = example(word);
  if (definition_of(state_->facts.parameters(), word) != nullptr) {
    decide(word);
  } else if (const std::optional<int> parameter = word.as_parameter()) {
    state_->facts.pin(*parameter);
  } else {
    equal(word, value);
  }
  return value;
}

Number Scope::pin(const Number& number) { return {number.kind(), pin(number.word())}; }

void Scope::pin_all() {
  // The derived ones follow from the free ones, but for those that have replaced a free one.
  const Parameters& parameters = state_->facts.parameters();
  for (int number = 0; number < parameters.size(); ++number) pin(Expr::parameter(number, parameters[number].bounds));
}

Scope Scope::fork(std::span<const int64_t> free) const {
  Scope fork(*this);
  fork.state_->inherited = state_->conditions();
  fork.state_->facts.parameters().set_examples(free);
  return fork;
}

Scope Scope::with_data_as_inputs() const {
  Scope later(*this);
  later.state_->facts.parameters().make_data_inputs();
  return later;
}

const std::shared_ptr<Transcript>& Scope::transcript() const { return state_->facts.transcript(); }

std::string Scope::str() const {
  std::string text = state_->facts.parameters().str();
  for (const Condition& condition : state_->conditions()) {
    text += (condition.is_assumption ? "assume " : "guard ") + describe(condition) + '\n';
  }
  return text;
}

}  // namespace fusee::sym
