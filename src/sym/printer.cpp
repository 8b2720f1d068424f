#include "sym/printer.h"

#include <ostream>

#include "sym/bounds.h"

namespace fusee::sym {
namespace {

bool is_division(const Atom& atom) { return atom.kind == Atom::Kind::FloorDiv || atom.kind == Atom::Kind::Mod; }

bool is_lone_atom(const Expr& expr) {
  return expr.offset() == 0 && expr.terms().size() == 1 && expr.terms()[0].coefficient == 1;
}

void print_operand(std::ostream& out, const Expr& expr) {
  const auto is_infix = [](const Atom& atom) { return is_division(atom) || atom.kind == Atom::Kind::Mul; };
  if (expr.is_constant() || (is_lone_atom(expr) && !is_infix(*expr.terms()[0].atom))) {
    out << expr;
  } else {
    out << '(' << expr << ')';
  }
}

void print_leaf(std::ostream& out, const Atom& atom) {
  atom.is_uniform ? out << 'p' << atom.parameter << '{' : out << 's' << atom.id << '{';
  (atom.extent != 0 ? out << '<' << atom.extent : out << atom.bounds) << '}';
}

void print_atom(std::ostream& out, const Atom& atom) {
  const auto infix = [&](const char* sign) {
    print_operand(out, atom.lhs);
    print_operand(out << sign, atom.rhs);
  };
  switch (atom.kind) {
    case Atom::Kind::Parameter:
    case Atom::Kind::Symbol: print_leaf(out, atom); break;
    case Atom::Kind::Mul: infix("*"); break;
    case Atom::Kind::FloorDiv: infix(" // "); break;
    case Atom::Kind::Mod: infix(" % "); break;
    case Atom::Kind::Min: out << "min(" << atom.lhs << ", " << atom.rhs << ')'; break;
    case Atom::Kind::Max: out << "max(" << atom.lhs << ", " << atom.rhs << ')'; break;
  }
}

/// Prints the sign that joins `number` to what stands before it, and returns what is left to print.
int64_t print_sign(std::ostream& out, int64_t number) {
  const bool subtract = number < 0 && number != kUnbounded.lo;
  out << (subtract ? " - " : " + ");
  return subtract ? -number : number;
}

void print_term(std::ostream& out, int64_t coefficient, const Atom& atom) {
  if (coefficient == -1) out << '-';
  if (coefficient != 1 && coefficient != -1) out << coefficient << '*';
  const bool enclose = coefficient != 1 && is_division(atom);
  if (enclose) out << '(';
  print_atom(out, atom);
  if (enclose) out << ')';
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Expr& expr) {
  if (expr.is_constant()) return out << expr.offset();
  const std::span<const Term> terms = expr.terms();
  print_term(out, terms[0].coefficient, *terms[0].atom);
  for (const Term& term : terms.subspan(1)) print_term(out, print_sign(out, term.coefficient), *term.atom);
  if (expr.offset() == 0) return out;
  const int64_t offset = print_sign(out, expr.offset());
  return out << offset;
}

std::ostream& operator<<(std::ostream& out, const WithKind& shown) {
  if (shown.number.kind() == Number::Kind::Int) return out << shown.number;
  return out << (shown.number.is_float() ? "float(" : "bool(") << shown.number << ')';
}

std::ostream& operator<<(std::ostream& out, Bounds bounds) {
  if (bounds.lo != kUnbounded.lo) out << bounds.lo;
  out << "..";
  return bounds.hi == kUnbounded.hi ? out : out << bounds.hi;
}

}  // namespace fusee::sym
