#include "sym/scope_text.h"

#include <locale>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "sym/parser.h"
#include "sym/printer.h"
#include "sym/routine.h"
#include "sym/scope_state.h"

namespace fusee::sym {
namespace {

template <class... Words>
std::string statement(const Words&... words) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << words);
  return out.str();
}

std::string declaration(const Parameters& parameters, int number) {
  const Parameter& parameter = parameters[number];
  if (parameter.is_free()) {
    const Number example(parameter.kind, parameters.example(Expr::parameter(number, kUnbounded)));
    const bool has_range = parameter.kind == Number::Kind::Int && parameter.nature != kUnbounded;
    return statement('p', number, parameter.stage == 0 ? " = input(" : " = datum(", WithKind{example}, ')',
                     has_range ? statement(" in ", parameter.nature) : "");
  }
  const auto& [function, operands] = parameter.definition;
  return statement('p', number, " = ", name_of(function), '(', WithKind{operands.front()},
                   operands.size() > 1 ? statement(", ", WithKind{operands.back()}) : "", ')');
}

void add_findings(const Parameters& parameters, int number, std::vector<std::string>& statements) {
  const Parameter& parameter = parameters[number];
  if (parameter.bounds != parameter.nature)
    statements.push_back(statement("narrow p", number, " to ", parameter.bounds));
  if (parameter.replacement) statements.push_back(statement("replace p", number, " by ", *parameter.replacement));
  if (parameter.current != parameter.replacement.value_or(parameters.within(number, parameter.bounds))) {
    statements.push_back(statement("resolve p", number, " to ", parameter.current));
  }
}

void require_of_statement(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

class StatementReader {
 public:
  StatementReader(Scanner& scanner, Facts& facts)
      : scanner_(&scanner), facts_(&facts), parameters_(&facts.parameters()) {}

  void read() {
    if (scanner_->accept("narrow")) {
      read_bounds();
    } else if (scanner_->accept("replace")) {
      const int number = read_parameter("by");
      parameters_->restore(number, (*parameters_)[number].bounds, read_equal(number), std::nullopt);
    } else if (scanner_->accept("resolve")) {
      const int number = read_parameter("to");
      const Parameter& parameter = (*parameters_)[number];
      parameters_->restore(number, parameter.bounds, parameter.replacement, read_equal(number));
    } else if (scanner_->accept("guard")) {
      read_guard();
    } else {
      read_declaration();
    }
  }

 private:
  int64_t example_of(int number) const { return parameters_->example(Expr::parameter(number, kUnbounded)); }

  static bool has(Bounds range, int64_t value) { return contains(range, {value, value}); }
  static void require_at_examples(bool holds) { require_of_statement(holds, "it does not hold for the examples"); }

  int read_parameter(std::string_view then) {
    scanner_->expect("p");
    const int64_t number = scanner_->integer();
    require_of_statement(number >= 0 && number < parameters_->size(), "the parameter is not declared");
    scanner_->expect(then);
    return static_cast<int>(number);
  }

  Number read_uniform() {
    Number number = parse_number(*scanner_);
    require_of_statement(number.word().is_uniform(), "a scope has no symbols");
    return number;
  }

  Expr read_equal(int number) {
    Expr value = read_uniform().word();
    require_at_examples(parameters_->example(value) == example_of(number));
    require_of_statement(parameters_->stage_of(value) <= (*parameters_)[number].stage, "the value is known too late");
    require_of_statement(value.is_constant() || (*parameters_)[number].kind == Number::Kind::Int,
                         "only an int can stand for an expression");
    return value;
  }

  void read_bounds() {
    const int number = read_parameter("to");
    const Bounds bounds = parse_range(*scanner_);
    require_at_examples(has(bounds, example_of(number)));
    parameters_->restore(number, bounds, (*parameters_)[number].replacement, std::nullopt);
  }

  void read_guard() {
    Condition condition{read_uniform()};
    condition.is_inside = !scanner_->accept("not");
    scanner_->expect("in");
    condition.range = parse_range(*scanner_);
    require_at_examples(has(condition.range, parameters_->example(condition.subject.word())) == condition.is_inside);
    facts_->restore(condition);
  }

  void read_declaration() {
    scanner_->expect("p");
    require_of_statement(scanner_->integer() == parameters_->size(), "parameters must be declared in order");
    scanner_->expect("=");
    const std::string_view name = scanner_->word();
    std::vector<Number> operands;
    scanner_->expect("(");
    scanner_->items_until(")", [&] { operands.push_back(read_uniform()); });
    if (name == "input" || name == "datum") {
      add_free(operands, name == "datum");
    } else if (const std::optional<Function> function = function_named(name)) {
      add_derived({*function, std::move(operands)});
    } else {
      throw std::invalid_argument("there is no function '" + std::string(name) + "'");
    }
  }

  void add_free(const std::vector<Number>& operands, bool is_datum) {
    require_of_statement(operands.size() == 1 && operands[0].is_constant(), "the example must be one constant");
    const Bounds range = scanner_->accept("in") ? parse_range(*scanner_) : kUnbounded;
    require_at_examples(has(range, operands[0].word().value()));
    parameters_->add_free(operands[0], range, is_datum);
  }

  void add_derived(const Definition& definition) {
    const Routine routine = routine_of(definition.function, definition.operands);
    require_of_statement(routine.run != nullptr, "the function does not take these operands");
    std::vector<Number> examples;
    examples.reserve(definition.operands.size());
    for (const Number& operand : definition.operands) {
      examples.emplace_back(operand.kind(), parameters_->example(operand.word()));
    }
    const std::optional<Number> example = compute(definition.function, examples);
    require_of_statement(example && example->kind() == routine.kind, "the function has no value for the examples");
    parameters_->add_derived(definition);
  }

  Scanner* scanner_;
  Facts* facts_;
  Parameters* parameters_;
};

}  // namespace

std::vector<std::string> ScopeText::write(const Scope& scope) {
  if (scope.state_->inherited) throw std::logic_error("the assumptions of a scope have no text form");
  const Facts& facts = scope.state_->facts;
  const Parameters& parameters = facts.parameters();
  std::vector<std::string> statements;
  statements.reserve(parameters.size());
  for (int number = 0; number < parameters.size(); ++number) statements.push_back(declaration(parameters, number));
  for (int number = 0; number < parameters.size(); ++number) add_findings(parameters, number, statements);
  // Those of the parameters come first, and follow from the statements above.
  const std::vector<Condition> conditions = facts.conditions();
  for (const Condition& guard : std::span(conditions).subspan(parameters.conditions().size())) {
    statements.push_back(
        statement("guard ", WithKind{guard.subject}, guard.is_inside ? " in " : " not in ", guard.range));
  }
  return statements;
}

void ScopeText::read(Scanner& scanner, Scope& scope) { StatementReader(scanner, scope.state_->facts).read(); }

void ScopeText::check_resolved(const Scope& scope) {
  const Parameters& parameters = scope.state_->facts.parameters();
  for (int number = 0; number < parameters.size(); ++number) {
    const Parameter& parameter = parameters[number];
    if (parameter.current.as_parameter() == number && !parameter.replacement) continue;
    parameter.current.for_each_atom([&](const Atom& atom) {
      if (atom.kind != Atom::Kind::Parameter) return;
      const Parameter& named = parameters[atom.parameter];
      require_of_statement(!named.replacement && named.current.as_parameter() == atom.parameter,
                           "a parameter resolves to one that does not resolve to itself");
    });
  }
}

}  // namespace fusee::sym
