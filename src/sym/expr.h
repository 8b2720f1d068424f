// Integer expressions: the sizes, strides and indices of the whole compiler.
//
// An expression is always in one canonical form, `offset + sum(coefficient * atom)`, so that `==` decides most
// equalities that matter. Every symbol carries its own bounds, which lets the constructors simplify with no context.
// A *symbol* runs through a loop or an axis. A *parameter* has one value throughout a call: see scope.h.
// Division and remainder round towards minus infinity, as Python's do. Expressions are immutable and cheap to copy.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

namespace fusee::sym {

/// A closed interval. The extremes of int64 stand for "unbounded".
struct Bounds {
  int64_t lo = 0;
  int64_t hi = 0;
  bool operator==(const Bounds&) const = default;
};

struct Atom;

struct Term {
  int64_t coefficient = 0;
  std::shared_ptr<const Atom> atom;
};

class Expr {
 public:
  Expr(int64_t constant = 0) : offset_(constant) {}  // NOLINT(google-explicit-constructor): a number is an expression.
  explicit Expr(const Term& term);

  /// A symbol that takes values within `bounds`; a constant if there is only one.
  static Expr symbol(int id, Bounds bounds);
  /// A symbol that counts from zero up to, but not including, `extent`. An empty range gives zero.
  static Expr index(int id, const Expr& extent);
  /// `estimate` is a value to plan for. It is no part of the parameter's identity.
  static Expr parameter(int number, Bounds bounds, int64_t estimate = 0);

  bool is_constant() const { return !terms_; }
  /// Whether it has no symbols, and so one value throughout a call.
  bool is_uniform() const;
  /// The number of the parameter that it is, if it is one.
  std::optional<int> as_parameter() const;
  /// Throws NotConstant unless the expression is constant.
  int64_t value() const;
  int64_t offset() const { return offset_; }
  /// Parameters first, then symbols by rising id, then the other atoms in a fixed order.
  std::span<const Term> terms() const { return terms_ ? std::span<const Term>(*terms_) : std::span<const Term>(); }

  Bounds bounds() const;
  /// Its value at the parameters' estimates. For choices that affect only speed.
  int64_t estimate() const;
  size_t hash() const;
  bool operator==(const Expr& other) const;

  bool depends_on(int id) const;
  /// How much the expression grows when symbol `id` grows by one; nothing if that is not a constant.
  std::optional<int64_t> stride(int id) const;
  /// Likewise, but it may depend on parameters.
  std::optional<Expr> slope(int id) const;
  /// Visits every atom, operands before the atom that holds them.
  void for_each_atom(const std::function<void(const Atom&)>& visit) const;

  /// Replaces all symbols at once, and simplifies. A symbol for which `replacement` gives nothing stays.
  Expr substitute(const std::function<std::optional<Expr>(int id)>& replacement) const;
  /// Replaces each symbol `id < replacements.size()` by `replacements[id]`.
  Expr substitute(std::span<const Expr> replacements) const;
  /// Replaces the atoms for which `replacement` gives something, outermost first, and simplifies.
  Expr rewrite(const std::function<std::optional<Expr>(const Atom&)>& replacement) const;
  /// Plain evaluation, with symbol `id` at `values[id]`, and likewise the parameters. Throws std::overflow_error.
  int64_t evaluate(std::span<const int64_t> values, std::span<const int64_t> parameters = {}) const;

 private:
  friend class Sum;

  int64_t offset_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

/// What a sum cannot take apart: a symbol, a parameter, or a non-linear operation on two expressions.
struct Atom {
  enum class Kind : uint8_t { Parameter, Symbol, Mul, FloorDiv, Mod, Min, Max };
  Kind kind = Kind::Symbol;
  bool is_uniform = false;
  int id = -1;         ///< Symbols only.
  int parameter = -1;  ///< Parameters only.
  Expr lhs;
  Expr rhs;
  /// Of a symbol that counts up to something that is not constant; otherwise zero.
  Expr extent;
  Bounds bounds;
  int64_t estimate = 0;
  size_t hash = 0;

  bool is_leaf() const { return kind <= Kind::Symbol; }
};

/// Something needed a number, and met an expression.
class NotConstant : public std::logic_error {
 public:
  NotConstant() : std::logic_error("a size or an index is not constant") {}
};

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);
/// The divisor must be positive.
Expr floor_div(const Expr& a, const Expr& b);
Expr ceil_div(const Expr& a, const Expr& b);
Expr mod(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);

/// Sizes, strides or the coordinates of an element.
using Exprs = std::vector<Expr>;

Expr product(std::span<const Expr> factors);
Expr dot(std::span<const Expr> a, std::span<const Expr> b);
Exprs constants(std::span<const int64_t> numbers);
/// Throws NotConstant unless all are constant.
std::vector<int64_t> values(std::span<const Expr> exprs);

std::ostream& operator<<(std::ostream& out, const Expr& expr);

}  // namespace fusee::sym

template <>
struct std::hash<fusee::sym::Expr> {
  size_t operator()(const fusee::sym::Expr& expr) const { return expr.hash(); }
};
