#include "sym/parameters.h"

#include <algorithm>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "sym/atom.h"
#include "sym/claim.h"
#include "sym/overflow.h"
#include "sym/routine.h"

namespace fusee::sym {
namespace {

// A size that changes is often small at first, and a plan for a small one serves a large one badly.
constexpr int64_t kLeastEstimate = 16;

Bounds nature_of(Number::Kind kind, std::optional<Bounds> bounds) {
  if (kind == Number::Kind::Bool) return {0, 1};
  return kind == Number::Kind::Int && bounds ? *bounds : kUnbounded;
}

template <class Visit>
void for_each_parameter(const Expr& expr, Visit visit) {
  expr.for_each_atom([&](const Atom& atom) {
    if (atom.kind == Atom::Kind::Parameter) visit(atom);
  });
}

/// Nothing unless `word_of` makes all operands constant.
template <class WordOf>
std::optional<Number> compute_with(const Definition& definition, WordOf word_of) {
  std::vector<Number> operands;
  for (const Number& operand : definition.operands) {
    if (!operands.emplace_back(operand.kind(), word_of(operand.word())).is_constant()) return std::nullopt;
  }
  return compute(definition.function, operands);
}

}  // namespace

size_t Parameters::Hash::operator()(const Definition& definition) const {
  auto seed = static_cast<size_t>(definition.function);
  for (const Number& operand : definition.operands) seed = mix(seed, operand.word().hash());
  return seed;
}

Number Parameters::add(Parameter parameter, int64_t example) {
  const int number = size();
  parameter.bounds = parameter.nature;
  table_.push_back(std::move(parameter));
  examples_.push_back(example);
  table_[number].current = itself(number);
  return current(number);
}

Number Parameters::add_free(const Number& example, std::optional<Bounds> bounds, bool is_datum) {
  const int64_t word = example.word().value();
  const Bounds nature = nature_of(example.kind(), bounds);
  if (!contains(nature, {word, word})) throw std::logic_error("the example of a parameter is out of its bounds");
  return add({.kind = example.kind(), .stage = is_datum ? ++data_count_ : 0, .slot = free_count_++, .nature = nature},
             word);
}

Number Parameters::derive(const Definition& definition) {
  std::optional<Number> found = find(definition);
  return found ? *std::move(found) : add_derived(definition);
}

Number Parameters::add_derived(const Definition& definition) {
  const Number example = compute_with(definition, [this](const Expr& word) { return this->example(word); }).value();
  const bool is_copy = definition.function == Function::Copy;
  Parameter parameter{.kind = example.kind(), .definition = definition};
  parameter.nature = nature_of(example.kind(), is_copy ? definition.operands[0].word().bounds() : kUnbounded);
  for (const Number& operand : definition.operands) {
    parameter.stage = std::max(parameter.stage, stage_of(operand.word()));
    use(operand.word(), size());
  }
  derived_.insert_or_assign(definition, size());
  return add(std::move(parameter), example.word().value());
}

Expr Parameters::name(const Expr& expr) {
  const Definition copy{Function::Copy, {expr}};
  Expr named = expr.is_constant() || expr.as_parameter() ? expr : derive(copy).word();
  if (named.is_constant() || named.as_parameter()) return named;
  // An equation has replaced the name that it had.
  derived_.erase(copy);
  return derive(copy).word();
}

std::optional<Number> Parameters::find(const Definition& definition) const {
  const auto found = derived_.find(definition);
  return found == derived_.end() ? std::nullopt : std::optional(current(found->second));
}

void Parameters::make_data_inputs() {
  for (Parameter& parameter : table_) parameter.stage = 0;
  data_count_ = 0;
}

int Parameters::stage_of(const Expr& expr) const {
  int stage = 0;
  if (data_count_ == 0) return stage;
  for_each_parameter(expr, [&](const Atom& atom) { stage = std::max(stage, table_.at(atom.parameter).stage); });
  return stage;
}

std::optional<Number> Parameters::example_of(const Definition& definition) const {
  return unless_overflow<Number>([&] { return compute_with(definition, [&](const Expr& e) { return example(e); }); });
}

void Parameters::set_examples(std::span<const int64_t> free) {
  if (std::ssize(free) < free_count_) throw std::logic_error("a call lacks words for free parameters");
  for (int number = 0; number < size(); ++number) {
    Parameter& parameter = table_[number];
    if (parameter.is_free()) {
      examples_[number] = free[parameter.slot];
    } else if (const std::optional<Number> example = example_of(parameter.definition)) {
      // One that leaves 64 bits keeps its old example: no guard needed it, and a program that does will miss.
      examples_[number] = example->word().value();
    }
    if (parameter.current.as_parameter() == number) parameter.current = itself(number);
  }
  for (Parameter& parameter : table_) parameter.current = resolve(parameter.current);
}

Expr Parameters::itself(int number) const { return within(number, table_[number].bounds); }

Expr Parameters::within(int number, Bounds bounds) const {
  const Parameter& parameter = table_[number];
  const auto [lo, hi] = bounds;
  if (lo == hi) return lo;
  const int64_t estimate = parameter.kind == Number::Kind::Float ? 0 : std::max(examples_[number], kLeastEstimate);
  return Expr::parameter(number, bounds, std::clamp(estimate, lo, hi));
}

std::optional<Expr> Parameters::update(const Atom& atom) const {
  if (atom.kind != Atom::Kind::Parameter) return std::nullopt;
  const Expr& current = table_.at(atom.parameter).current;
  const Atom* now = as_atom(current);
  const bool is_same = now != nullptr && now->parameter == atom.parameter && now->bounds == atom.bounds &&
                       now->estimate == atom.estimate;
  return is_same ? std::nullopt : std::optional(current);
}

bool Parameters::is_outdated(const Expr& expr) const {
  bool outdated = false;
  for_each_parameter(expr, [&](const Atom& atom) { outdated = outdated || update(atom); });
  return outdated;
}

Expr Parameters::resolve(const Expr& expr) const {
  const auto rewrite = [&] { return expr.rewrite([this](const Atom& atom) { return update(atom); }); };
  return unless_overflow<Expr>(rewrite).value_or(expr);
}

void Parameters::narrow(int number, Bounds bounds) {
  Parameter& parameter = table_[number];
  parameter.bounds = intersect(parameter.bounds, bounds);
  if (is_empty(parameter.bounds)) throw std::logic_error("the examples of a scope break its guards");
  if (!parameter.replacement) change(number, itself(number));
}

void Parameters::replace(int number, const Expr& value) {
  // The nature of a derived parameter may rest on the very bounds that are given up here.
  bool is_independent = true;
  for_each_parameter(value, [&](const Atom& atom) { is_independent &= table_[atom.parameter].is_free(); });
  if (is_independent) table_[number].bounds = table_[number].nature;
  table_[number].replacement = value;
  change(number, value);
}

void Parameters::conclude(int number, int64_t word) { change(number, word); }

void Parameters::restore(int number, Bounds bounds, std::optional<Expr> replacement, std::optional<Expr> current) {
  Parameter& parameter = table_[number];
  parameter.bounds = intersect(parameter.nature, bounds);
  parameter.replacement = std::move(replacement);
  parameter.current = current ? *std::move(current) : parameter.replacement.value_or(itself(number));
  use(parameter.current, number);
}

void Parameters::use(const Expr& expr, int user) {
  for_each_parameter(expr, [&](const Atom& atom) {
    std::vector<int>& users = table_[atom.parameter].users;
    if (atom.parameter != user && (users.empty() || users.back() != user)) users.push_back(user);
  });
}

/// What a user resolves to, now that something it mentions has changed.
Expr Parameters::reconsider(int number) const {
  const Parameter& parameter = table_[number];
  if (parameter.replacement || parameter.current.is_constant()) return resolve(parameter.current);
  const std::optional<Number> value = compute_with(parameter.definition, [&](const Expr& e) { return resolve(e); });
  return value ? value->word() : parameter.current;
}

void Parameters::change(int number, Expr current) {
  // Not by recursion: a loop in the traced function makes a chain of any length.
  std::vector<int> pending;
  while (true) {
    Parameter& parameter = table_[number];
    if (current != parameter.current) {
      use(current, number);
      parameter.current = std::move(current);
      pending.insert(pending.end(), parameter.users.begin(), parameter.users.end());
    }
    if (pending.empty()) return;
    number = pending.back();
    pending.pop_back();
    current = reconsider(number);
  }
}

bool Parameters::may_fail(int number) const {
  const Parameter& parameter = table_[number];
  if (parameter.is_free()) return false;
  const auto& [function, operands] = parameter.definition;
  if (divides(function) && operands[1].is_constant()) return false;
  const auto is_settled = [&](const Number& operand) { return resolve(operand.word()).is_constant(); };
  return routine_of(function, operands).may_fail && !std::ranges::all_of(operands, is_settled);
}

std::vector<Condition> Parameters::conditions() const {
  std::vector<Condition> conditions;
  for (int number = 0; number < size(); ++number) {
    const Parameter& parameter = table_[number];
    if (parameter.bounds != parameter.nature || may_fail(number)) {
      conditions.push_back(
          {{parameter.kind, Expr::parameter(number, kUnbounded)}, beyond(parameter.bounds, parameter.nature)});
    }
    if (const std::optional<Expr>& value = parameter.replacement) {
      const int64_t offset = value->offset();
      conditions.push_back({Expr::parameter(number, kUnbounded) - (*value - offset), {offset, offset}});
    }
  }
  return conditions;
}

std::string Parameters::str() const {
  std::ostringstream out;
  for (int number = 0; number < size(); ++number) {
    const Parameter& parameter = table_[number];
    out << 'p' << number << " = ";
    if (parameter.is_free()) {
      out << (parameter.stage == 0 ? "input" : "datum") << ", as " << Number(parameter.kind, examples_[number]) << '\n';
      continue;
    }
    const auto& [function, operands] = parameter.definition;
    out << name_of(function) << '(' << describe(operands[0]);
    if (operands.size() > 1) out << ", " << describe(operands[1]);
    out << ")\n";
  }
  return out.str();
}

}  // namespace fusee::sym
