#include "sym/parser.h"

#include <optional>
#include <stdexcept>
#include <utility>

#include "sym/bounds.h"

namespace fusee::sym {
namespace {

Expr parse_symbol(Scanner& scanner) {
  const int64_t id = scanner.integer();
  scanner.expect("{");
  const int64_t lo = scanner.accept_integer().value_or(kUnbounded.lo);
  scanner.expect("..");
  const int64_t hi = scanner.accept_integer().value_or(kUnbounded.hi);
  scanner.expect("}");
  if (id < 0 || !std::in_range<int>(id) || lo > hi) throw std::invalid_argument("a symbol has a bad id or no values");
  return Expr::symbol(static_cast<int>(id), {lo, hi});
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
  if (scanner.accept("-")) return -parse_factor(scanner);
  if (scanner.accept("s")) return parse_symbol(scanner);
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

}  // namespace

Expr parse(Scanner& scanner) {
  Expr sum = parse_term(scanner);
  while (true) {
    if (scanner.accept("+")) {
      sum = sum + parse_term(scanner);
    } else if (scanner.accept("-")) {
      sum = sum - parse_term(scanner);
    } else {
      return sum;
    }
  }
}

Expr parse(std::string_view text) {
  Scanner scanner(text);
  Expr expr = parse(scanner);
  scanner.expect_end();
  return expr;
}

}  // namespace fusee::sym
