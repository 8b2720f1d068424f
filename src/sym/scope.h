// The parameters of one trace: where each comes from, an example of its value, and what has been relied on.
//
// A parameter is *free* or *derived*. A free one is an *input*, known when a call begins, or a *datum*, which the
// program reads from a tensor as it runs. A derived one is a Function of earlier ones. Integer arithmetic needs none:
// it is an Expr.
//
// A question is answered for the examples, and the answer becomes a *guard*, unless it follows from the earlier ones.
// The scope learns from its guards: they narrow the bounds of parameters, and an equation eliminates its latest one.
// Expressions that were made earlier stay valid, and `resolve` brings them up to date.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "sym/expr.h"
#include "sym/function.h"
#include "sym/number.h"

namespace fusee::sym {

/// No size or stride of a tensor is larger. Sums of a few products of these stay within 64 bits.
inline constexpr Bounds kSizeBounds{0, int64_t{1} << 48};

struct Transcript;

/// Not for two threads at once.
class Scope {
 public:
  Scope();
  Scope(const Scope& other);
  Scope& operator=(const Scope& other) = delete;
  ~Scope();

  /// `example` is a constant. `bounds` are for an int, and hold by its nature: they are not guarded.
  Number add_input(const Number& example, std::optional<Bounds> bounds = std::nullopt);
  /// Data get their values in the order in which they were added.
  Number add_datum(const Number& example, std::optional<Bounds> bounds = std::nullopt);

  int parameter_count() const;
  Number::Kind kind_of(int parameter) const;
  /// As it was written when it had these bounds.
  Expr parameter(int number, Bounds bounds) const;

  /// A call keeps the words of the free parameters in an array, in the order in which they were added.
  int free_count() const;
  /// Negative for a derived parameter.
  int slot_of(int parameter) const;
  bool has_data() const;
  /// Zero if it is known when a call begins; otherwise how many data must have been read.
  int stage_of(const Expr& expr) const;

  /// Guards that Python does not raise, and that the result keeps its kind. Where `compute` gives nothing for the
  /// examples, so does this, after guarding that it stays so.
  std::optional<Number> apply(Function function, std::span<const Number> operands);
  std::optional<Number> apply(Function function, std::initializer_list<Number> operands) {
    return apply(function, std::span(operands.begin(), operands.size()));
  }
  /// The same number, as a constant or a single parameter.
  Number name(const Number& number);

  /// These guard nothing.
  int64_t example(const Expr& expr) const;
  Number example(const Number& number) const { return {number.kind(), example(number.word())}; }
  Expr resolve(const Expr& expr) const;
  Number resolve(const Number& number) const { return {number.kind(), resolve(number.word())}; }
  /// The truth of `condition`, if the guards so far settle it.
  std::optional<bool> known(const Number& condition) const;

  /// The truth of any number, as Python's `bool` has it.
  bool decide(const Number& condition);
  /// If so, both resolve to one expression from now on, wherever the equation can be solved.
  bool equal(const Expr& a, const Expr& b);
  bool less(const Expr& a, const Expr& b);
  bool at_most(const Expr& a, const Expr& b) { return !less(b, a); }
  /// Resolves it, and guards which operand each of its uniform minima and maxima gives.
  Expr settle(const Expr& expr);
  /// Guards the value, or a float's bits, and gives it.
  int64_t pin(const Expr& expr);
  Number pin(const Number& number);
  /// Pins each free parameter.
  void pin_all();

  /// A scope to compile in. Its examples are those of a call that passed all the guards of this one. The guards that
  /// it gains are *assumptions*: a call that breaks one needs another program, but no other trace.
  Scope fork(std::span<const int64_t> free) const;

  /// For work that begins once all data have been read.
  Scope with_data_as_inputs() const;

  const std::shared_ptr<Transcript>& transcript() const;

  /// The definitions and the guards, one to a line.
  std::string str() const;

 private:
  friend class CalculatorBuilder;
  friend class Diagnosis;
  friend class ScopeText;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusee::sym
