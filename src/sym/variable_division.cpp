#include "sym/variable_division.h"

#include <optional>
#include <set>

#include "sym/atom.h"

namespace fusee::sym {
namespace {

/// The true quotient and remainder, where the rest of a long division can be shown to be at most one step off.
std::optional<Division> settle(const Division& division, const Expr& b) {
  if (is_within(division.rest, b)) return division;
  if (is_within(division.rest + b, b)) return Division{division.quotient - 1, division.rest + b};
  return std::nullopt;
}

/// Divides in two steps, first by a stride of a that is a factor of b and leaves the faster coordinates as its rest.
std::optional<Division> divide_by_a_stride(const Expr& a, const Expr& b) {
  std::set<int> symbols;
  a.for_each_atom([&](const Atom& atom) { symbols.insert(atom.id); });
  symbols.erase(-1);
  for (const int id : symbols) {
    const std::optional<Expr> stride = a.slope(id);
    if (!stride || *stride == 1 || *stride == b || stride->bounds().lo < 1) continue;
    const std::optional<Expr> others = exact_quotient(b, *stride);
    const std::optional<Division> digits = others ? settle(divide(a, *stride), *stride) : std::nullopt;
    if (digits)
      return Division{floor_div(digits->quotient, *others), mod(digits->quotient, *others) * *stride + digits->rest};
  }
  return std::nullopt;
}

Division as_atoms(const Division& division, const Expr& b) {
  return {division.quotient + make_atom(Atom::Kind::FloorDiv, division.rest, b),
          make_atom(Atom::Kind::Mod, division.rest, b)};
}

}  // namespace

Division divide_by_variable(const Expr& a, const Expr& b) {
  Division division = a == b ? Division{1, 0} : b.is_uniform() ? divide(a, b) : Division{0, a};
  if (division.rest == 0) return division;
  if (std::optional<Division> settled = settle(division, b)) return *std::move(settled);
  if (!b.is_uniform()) return as_atoms(division, b);
  if (const std::optional<Division> rest = divide_by_a_stride(division.rest, b))
    return {division.quotient + rest->quotient, rest->rest};
  const int64_t factor = content(b);
  // A rest that may be negative has come of a divisor with several terms, and is no simpler than a.
  if (factor == 1) return as_atoms(is_nonnegative(division.rest) ? division : Division{0, a}, b);
  const Division high = divide_by_variable(floor_div(a, factor), divide(b, factor).quotient);
  return {high.quotient, high.rest * factor + mod(a, factor)};
}

}  // namespace fusee::sym
