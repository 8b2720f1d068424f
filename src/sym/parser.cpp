#include "sym/parser.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "sym/bounds.h"
#include "sym/scope.h"
#include "sym/sum.h"

namespace fusee::sym {
namespace {

constexpr int64_t kUnknownEstimate = 64;

int parse_id(Scanner& scanner) {
  const int64_t id = scanner.integer();
  if (id < 0 || !std::in_range<int>(id)) throw std::invalid_argument("a symbol has a bad id or no values");
  scanner.expect("{");
  return static_cast<int>(id);
}

Bounds parse_bounds(Scanner& scanner) {
  const Bounds bounds = parse_range(scanner);
  scanner.expect("}");
  if (bounds.lo > bounds.hi) throw std::invalid_argument("a symbol has a bad id or no values");
  return bounds;
}

Expr parse_symbol(Scanner& scanner) {
  const int id = parse_id(scanner);
  if (!scanner.accept("<")) return Expr::symbol(id, parse_bounds(scanner));
  const Expr extent = parse(scanner);
  scanner.expect("}");
  return Expr::index(id, extent);
}

Expr parse_parameter(Scanner& scanner) {
  const int number = parse_id(scanner);
  const Bounds bounds = parse_bounds(scanner);
  const Scope* scope = scanner.scope();
  if (scope == nullptr) return Expr::parameter(number, bounds, std::clamp(kUnknownEstimate, bounds.lo, bounds.hi));
  if (number >= scope->parameter_count())
    throw std::invalid_argument("p" + std::to_string(number) + " is not declared");
  const int64_t example = scope->example(Expr::parameter(number, kUnbounded));
  if (example < bounds.lo || example > bounds.hi) {
    throw std::invalid_argument("the example of p" + std::to_string(number) + " is out of its bounds");
  }
  return scope->parameter(number, bounds);
}

Expr parse_call(Scanner& scanner, Expr (*function)(const Expr&, const Expr&)) {
  const Expr lhs = parse(scanner);
  scanner.expect(",");
  const Expr rhs = parse(scanner);
  scanner.expect(")");
  return function(lhs, rhs);
}

Expr parse_factor(Scanner& scanner) {
  if (const std::optional<int64_t> number = scanner.accept_integer()) return *number;
  if (scanner.accept("-")) return -scanner.nested([&] { return parse_factor(scanner); });
  if (scanner.accept("s")) return parse_symbol(scanner);
  if (scanner.accept("p")) return parse_parameter(scanner);
  if (scanner.accept("min(")) return parse_call(scanner, min);
  if (scanner.accept("max(")) return parse_call(scanner, max);
  if (!scanner.accept("(")) scanner.fail("an expression");
  Expr inner = parse(scanner);
  scanner.expect(")");
  return inner;
}

Expr parse_term(Scanner& scanner) {
  Expr term = parse_factor(scanner);
  while (true) {
    if (scanner.accept("*")) {
      term = term * parse_factor(scanner);
    } else if (scanner.accept("//")) {
      term = floor_div(term, parse_factor(scanner));
    } else if (scanner.accept("%")) {
      term = mod(term, parse_factor(scanner));
    } else {
      return term;
    }
  }
}

Expr parse_sum(Scanner& scanner) {
  Expr first = parse_term(scanner);
  if (!scanner.next_is("+") && !scanner.next_is("-")) return first;
  Sum sum;
  sum.add(first);
  while (true) {
    const bool adds = scanner.accept("+");
    if (!adds && !scanner.accept("-")) return sum.finish();
    sum.add(parse_term(scanner), adds ? 1 : -1);
  }
}

Expr parse_word(Scanner& scanner, Number::Kind kind) {
  if (scanner.next_is("p")) return parse_factor(scanner);
  const std::string_view word = scanner.word("+-.");
  if (kind == Number::Kind::Bool && (word == "true" || word == "false")) return word == "true" ? 1 : 0;
  const std::optional<double> real = kind == Number::Kind::Float ? float_named(word) : std::nullopt;
  if (!real) throw std::invalid_argument("expected a number of that kind, found '" + std::string(word) + "'");
  return Number(*real).word();
}

}  // namespace

Expr parse(Scanner& scanner) {
  return scanner.nested([&] { return parse_sum(scanner); });
}

Expr parse(std::string_view text) {
  Scanner scanner(text);
  Expr expr = parse(scanner);
  scanner.expect_end();
  return expr;
}

Number parse_number(Scanner& scanner) {
  const bool is_float = scanner.accept("float(");
  if (!is_float && !scanner.accept("bool(")) return parse(scanner);
  const Number::Kind kind = is_float ? Number::Kind::Float : Number::Kind::Bool;
  Number number(kind, parse_word(scanner, kind));
  scanner.expect(")");
  const std::optional<int> parameter = number.word().as_parameter();
  if (parameter && scanner.scope() != nullptr && scanner.scope()->kind_of(*parameter) != kind) {
    throw std::invalid_argument("p" + std::to_string(*parameter) + " is a number of another kind");
  }
  return number;
}

Bounds parse_range(Scanner& scanner) {
  const int64_t lo = scanner.accept_integer().value_or(kUnbounded.lo);
  scanner.expect("..");
  return {lo, scanner.accept_integer().value_or(kUnbounded.hi)};
}

std::optional<double> float_named(std::string_view word) {
  if (Scanner bits(word); bits.accept("bits")) {
    const std::optional<int64_t> found = bits.accept_integer();
    return found && bits.at_end() ? std::optional(std::bit_cast<double>(*found)) : std::nullopt;
  }
  double real = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), real);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(real) : std::nullopt;
}

}  // namespace fusee::sym
