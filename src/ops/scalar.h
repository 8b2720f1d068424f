// A number or a size as a formula sees it. It may change from call to call.
//
// Arithmetic follows Python and is done once per call, outside the kernels. Where Python would raise, it declines.
// A comparison is a question to the graph's scope: it is answered for the call at hand, and a call with another answer
// needs another program. So compare only where one formula cannot serve all values.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "graph/graph.h"
#include "sym/function.h"

namespace fusee::ops {

class Scalar {
 public:
  Scalar(graph::Graph& graph, sym::Number number) : Scalar(&graph, std::move(number)) {}
  /// `graph` may be null for a constant.
  Scalar(graph::Graph* graph, sym::Number number) : graph_(graph), number_(std::move(number)) {}
  // NOLINTBEGIN(google-explicit-constructor): these borrow the graph of the other operand.
  Scalar(sym::Expr size) : number_(std::move(size)) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Scalar(T constant) : number_(constant) {}
  // NOLINTEND(google-explicit-constructor)

  graph::Graph* graph() const { return graph_; }
  const sym::Number& number() const { return number_; }
  bool is_float() const { return number_.is_float(); }
  bool is_constant() const { return number_.is_constant(); }
  /// Whether it has this value in every call. It asks nothing.
  bool is_always(double value) const { return is_constant() && number_.to_double() == value; }
  /// An int's value in the call at hand. Each value needs a program of its own.
  int64_t pin() const;

 private:
  graph::Graph* graph_ = nullptr;
  sym::Number number_;
};

Scalar compute(sym::Function function, std::initializer_list<Scalar> operands);
/// The truth of what `compute` gives.
bool ask(sym::Function function, std::initializer_list<Scalar> operands);

inline Scalar operator-(const Scalar& x) { return compute(sym::Function::Neg, {x}); }
inline Scalar operator-(const Scalar& a, const Scalar& b) { return compute(sym::Function::Sub, {a, b}); }
inline Scalar operator*(const Scalar& a, const Scalar& b) { return compute(sym::Function::Mul, {a, b}); }
inline Scalar operator/(const Scalar& a, const Scalar& b) { return compute(sym::Function::TrueDiv, {a, b}); }
inline Scalar abs(const Scalar& x) { return compute(sym::Function::Abs, {x}); }
inline Scalar to_float(const Scalar& x) { return x.is_float() ? x : compute(sym::Function::ToFloat, {x}); }

inline bool operator==(const Scalar& a, const Scalar& b) { return ask(sym::Function::Eq, {a, b}); }
inline bool operator!=(const Scalar& a, const Scalar& b) { return !(a == b); }
inline bool operator<(const Scalar& a, const Scalar& b) { return ask(sym::Function::Lt, {a, b}); }
inline bool operator<=(const Scalar& a, const Scalar& b) { return ask(sym::Function::Le, {a, b}); }
inline bool operator>(const Scalar& a, const Scalar& b) { return b < a; }
inline bool operator>=(const Scalar& a, const Scalar& b) { return b <= a; }
inline bool is_nan(const Scalar& x) { return x.is_float() && ask(sym::Function::IsNan, {x}); }

}  // namespace fusee::ops
