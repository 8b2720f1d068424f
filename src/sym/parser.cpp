#include "sym/parser.h"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>

#include "sym/bounds.h"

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
  const int64_t lo = scanner.accept_integer().value_or(kUnbounded.lo);
  scanner.expect("..");
  const int64_t hi = scanner.accept_integer().value_or(kUnbounded.hi);
  scanner.expect("}");
  if (lo > hi) throw std::invalid_argument("a symbol has a bad id or no values");
  return {lo, hi};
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
  return Expr::parameter(number, bounds, std::clamp(kUnknownEstimate, bounds.lo, bounds.hi));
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
