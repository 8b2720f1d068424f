#include "sym/diagnosis.h"

#include <algorithm>
#include <map>
#include <set>

#include "sym/overflow.h"
#include "sym/scope_state.h"
#include "sym/transcript.h"

namespace fusee::sym {
namespace {

/// Definitions may chain for thousands of steps, each using the last one twice.
constexpr int kMaxSpeltDepth = 5;

/// Null unless Python writes it between its operands.
const char* sign_of(Function function) {
  static const std::map<Function, const char*> kSigns = {
      {Function::Add, " + "}, {Function::Sub, " - "},       {Function::Mul, " * "},  {Function::TrueDiv, " / "},
      {Function::Mod, " % "}, {Function::FloorDiv, " // "}, {Function::Pow, " ** "}, {Function::Eq, " == "},
      {Function::Ne, " != "}, {Function::Lt, " < "},        {Function::Le, " <= "},  {Function::And, " & "},
      {Function::Or, " | "},  {Function::Xor, " ^ "},       {Function::Shl, " << "}, {Function::Shr, " >> "}};
  const auto found = kSigns.find(function);
  return found == kSigns.end() ? nullptr : found->second;
}

/// Replaces the "p3" of a printed expression by a name, or by a definition.
class Speller {
 public:
  Speller(const Parameters& parameters, std::span<const std::string> names) : parameters_(parameters), names_(names) {}

  std::string spell(std::string_view text, int depth = 0) {
    std::string spelt;
    for (size_t at = 0; at < text.size();) {
      const size_t end = std::min(text.find_first_not_of("0123456789", at + 1), text.size());
      if (text[at] != 'p' || end == at + 1) {
        spelt += text[at++];
        continue;
      }
      const bool is_alone = at == 0 && end == text.size();
      spelt += parameter(std::stoi(std::string(text.substr(at + 1, end - at - 1))), is_alone && depth == 0, depth);
      at = end;
    }
    return spelt;
  }

  std::string spell(const Condition& condition) {
    if (condition.subject.kind() != Number::Kind::Bool || condition.range.lo != condition.range.hi)
      return spell(describe(condition));
    const bool is_true = (condition.range.lo != 0) == condition.is_inside;
    return is_true ? spell(describe(condition.subject)) : spell("not " + describe(condition.subject));
  }

  /// The free parameters that it has named so far.
  const std::set<int>& named() const { return named_; }

 private:
  std::string parameter(int number, bool is_alone, int depth) {
    const Parameter& parameter = parameters_[number];
    if (parameter.is_free()) {
      named_.insert(number);
      const bool has_name = parameter.slot < std::ssize(names_) && !names_[parameter.slot].empty();
      return has_name ? names_[parameter.slot] : "p" + std::to_string(number);
    }
    if (depth == kMaxSpeltDepth) return "...";
    const auto& [function, operands] = parameter.definition;
    std::string first = operand(operands[0], depth + 1);
    if (function == Function::Copy || function == Function::ToFloat) return first;
    const char* sign = sign_of(function);
    const std::string all =
        operands.size() == 1 ? first : first + (sign ? sign : ", ") + operand(operands[1], depth + 1);
    if (sign == nullptr) return std::string(name_of(function)) + "(" + all + ")";
    return is_alone ? all : "(" + all + ")";
  }

  std::string operand(const Number& number, int depth) {
    const std::string text = spell(describe(number), depth);
    return number.is_constant() || number.word().as_parameter() ? text : "(" + text + ")";
  }

  const Parameters& parameters_;
  std::span<const std::string> names_;
  std::set<int> named_;
};

/// The values that the parameters have in one call.
class Valuation {
 public:
  Valuation(const Parameters& parameters, std::span<const int64_t> free) : parameters_(parameters) {
    for (int number = 0; number < parameters.size(); ++number) {
      const Parameter& parameter = parameters[number];
      const std::optional<int64_t> word = parameter.is_free() ? free[parameter.slot] : derive(parameter.definition);
      words_.push_back(word.value_or(0));
      is_defined_.push_back(word.has_value());
    }
  }

  /// Nothing if the condition holds. Of a range, only the end that is passed is named.
  std::optional<Breach> check(Condition condition, std::span<const std::string> names) const {
    const std::optional<int64_t> word = evaluate(condition.subject.word());
    auto& [lo, hi] = condition.range;
    if (word && contains(condition.range, {*word, *word}) == condition.is_inside) return std::nullopt;
    if (!word) condition = {condition.subject};
    const bool is_int = condition.subject.kind() == Number::Kind::Int;
    if (word && is_int && !condition.is_inside && (lo == kUnbounded.lo) != (hi == kUnbounded.hi)) {
      condition.range = lo == kUnbounded.lo ? from(hi + 1) : up_to(lo - 1);
      condition.is_inside = true;
    }
    if (word && condition.is_inside && lo != hi) condition.range = *word < lo ? from(lo) : up_to(hi);

    Speller speller(parameters_, names);
    Breach breach{speller.spell(condition), "", ""};
    for (const int number : std::set(speller.named())) {
      breach.values += (breach.values.empty() ? "" : " and ") + speller.spell("p" + std::to_string(number)) + " is " +
                       describe(Number(parameters_[number].kind, words_[number]));
    }
    return breach;
  }

 private:
  /// Nothing where Python would raise, or leave 64 bits.
  std::optional<int64_t> evaluate(const Expr& expr) const {
    bool is_defined = true;
    expr.for_each_atom([&](const Atom& atom) { is_defined &= !atom.is_leaf() || is_defined_[atom.parameter]; });
    if (!is_defined) return std::nullopt;
    return unless_overflow<int64_t>([&] { return expr.evaluate({}, words_); });
  }

  std::optional<int64_t> derive(const Definition& definition) const {
    std::vector<Number> operands;
    for (const Number& operand : definition.operands) {
      const std::optional<int64_t> word = evaluate(operand.word());
      if (!word) return std::nullopt;
      operands.emplace_back(operand.kind(), *word);
    }
    const std::optional<Number> result = compute(definition.function, operands);
    return result ? std::optional(result->word().value()) : std::nullopt;
  }

  const Parameters& parameters_;
  std::vector<int64_t> words_;
  std::vector<bool> is_defined_;
};

}  // namespace

std::optional<Breach> Diagnosis::broken_guard(std::span<const int64_t> free) const {
  // The transcript has the guards as the user would know them, but a scope that was loaded has none.
  std::vector<Transcript::Entry> guards = scope_->transcript()->entries;
  for (Condition& condition : scope_->state_->conditions()) guards.push_back({std::move(condition), ""});
  const Valuation valuation(scope_->state_->facts.parameters(), free);
  for (const auto& [condition, location] : guards) {
    if (condition.is_assumption || scope_->stage_of(condition.subject.word()) > 0) continue;
    std::optional<Breach> breach = valuation.check(condition, names_);
    if (breach) return Breach{breach->condition, breach->values, location};
  }
  return std::nullopt;
}

std::optional<Breach> Diagnosis::broken_assumption(std::span<const int64_t> free) const {
  const Valuation valuation(scope_->state_->facts.parameters(), free);
  for (const Condition& condition : scope_->state_->conditions()) {
    std::optional<Breach> breach = condition.is_assumption ? valuation.check(condition, names_) : std::nullopt;
    if (breach) return breach;
  }
  return std::nullopt;
}

std::vector<std::string> Diagnosis::data_locations() const {
  std::vector<std::string> locations;
  for (const auto& [condition, location] : scope_->transcript()->entries) {
    if (scope_->stage_of(condition.subject.word()) > 0) locations.push_back(location);
  }
  return locations;
}

std::string Diagnosis::describe(const Expr& expr) const {
  return Speller(scope_->state_->facts.parameters(), names_).spell(sym::describe(Number(expr)));
}

}  // namespace fusee::sym
