// The handle that formulas are written over, and its arithmetic. Each operation appends a node to the value's graph.
//
// Operands broadcast, and must have one dtype; a plain number takes the dtype of the others. Half types are widened to
// float for each operation and rounded after it. A new value is dense, in the order of its main operand.
#pragma once

#include <initializer_list>
#include <limits>
#include <type_traits>

#include "graph/graph.h"
#include "ops/decline.h"
#include "ops/scalar.h"

namespace fusee::ops {

using c10::ScalarType;
using scalar::Op;
using sym::Expr;
using sym::Exprs;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// A tensor of a graph, or a number that has no dtype yet. The number may be symbolic.
class Value {
 public:
  Value(graph::Graph& graph, graph::ValueId id) : graph_(&graph), id_(id) {}
  // NOLINTBEGIN(google-explicit-constructor): numbers stand in formulas as they do on paper.
  /// If the number knows its graph, `to` can make a tensor of it.
  Value(const Scalar& number) : graph_(number.graph()), number_(number.number()) {}
  Value(Expr size) : number_(std::move(size)) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Value(T number) : number_(number) {}
  // NOLINTEND(google-explicit-constructor)

  bool is_number() const { return id_ == graph::kNone; }
  Scalar number() const { return {graph_, number_}; }
  graph::Graph& graph() const { return *graph_; }
  graph::ValueId id() const { return id_; }

  /// A number counts as 0-dim, with the dtype that eager gives it.
  graph::Type type() const;
  ScalarType dtype() const;
  Exprs sizes() const { return is_number() ? Exprs() : graph_->type(id_).sizes; }
  int rank() const { return is_number() ? 0 : graph_->type(id_).rank(); }
  /// `dim` counted from the front. As in eager, a 0-dim tensor has a dimension 0 of size one.
  int wrap(int64_t dim) const { return static_cast<int>(dim < 0 ? dim + std::max(rank(), 1) : dim); }
  Expr size(int64_t dim) const { return rank() == 0 ? 1 : graph_->type(id_).sizes.at(wrap(dim)); }
  Expr numel() const { return sym::product(sizes()); }
  /// A symbolic size is never zero. It may be one.
  bool is_empty() const { return numel() == 0; }
  bool is_float() const { return c10::isFloatingType(dtype()); }
  bool is_half() const { return c10::isReducedFloatingType(dtype()); }

  Value to(ScalarType dtype) const;
  /// In float if it is of a half type.
  Value widened() const { return is_half() ? to(c10::kFloat) : *this; }
  /// `number` as a 0-dim tensor of this value's dtype.
  Value constant(Value number) const;

 private:
  graph::Graph* graph_ = nullptr;
  graph::ValueId id_ = graph::kNone;
  sym::Number number_;
};

/// A tensor with `number` in every element.
Value full(graph::Graph& graph, graph::Type type, Value number);
/// A copy of x with exactly this type, which has x's sizes.
Value copy_as(Value x, graph::Type type);
/// The bits of x, as another dtype of the same size.
Value bitcast(Value x, ScalarType dtype);

/// Eager raises unless every element of `condition` is true. A stricter condition than eager's is safe, only slow.
void require(Value condition);
/// The trace holds only while every element of `condition` is true.
void guard(Value condition);
/// Gives the datum `parameter` the value of the only element of x.
void read_datum(Value x, int parameter);

Value apply(Op op, std::initializer_list<Value> operands);

inline Value operator-(Value x) { return apply(Op::Neg, {x}); }
inline Value operator~(Value x) { return apply(Op::Not, {x}); }
inline Value operator+(Value a, Value b) { return apply(Op::Add, {a, b}); }
inline Value operator-(Value a, Value b) { return apply(Op::Sub, {a, b}); }
inline Value operator*(Value a, Value b) { return apply(Op::Mul, {a, b}); }
inline Value operator/(Value a, Value b) { return apply(Op::Div, {a, b}); }
inline Value operator&(Value a, Value b) { return apply(Op::And, {a, b}); }
inline Value operator|(Value a, Value b) { return apply(Op::Or, {a, b}); }
inline Value operator==(Value a, Value b) { return apply(Op::Eq, {a, b}); }
inline Value operator!=(Value a, Value b) { return apply(Op::Ne, {a, b}); }
inline Value operator<(Value a, Value b) { return apply(Op::Lt, {a, b}); }
inline Value operator<=(Value a, Value b) { return apply(Op::Le, {a, b}); }
inline Value operator>(Value a, Value b) { return b < a; }
inline Value operator>=(Value a, Value b) { return b <= a; }

inline Value where(Value condition, Value a, Value b) { return apply(Op::Select, {condition, a, b}); }
inline Value minimum(Value a, Value b) { return apply(Op::Min, {a, b}); }
inline Value maximum(Value a, Value b) { return apply(Op::Max, {a, b}); }
inline Value copysign(Value a, Value b) { return apply(Op::CopySign, {a, b}); }
inline Value abs(Value x) { return apply(Op::Abs, {x}); }
inline Value floor(Value x) { return apply(Op::Floor, {x}); }
inline Value trunc(Value x) { return apply(Op::Trunc, {x}); }
inline Value round(Value x) { return apply(Op::Round, {x}); }
inline Value sqrt(Value x) { return apply(Op::Sqrt, {x}); }
inline Value exp(Value x) { return apply(Op::Exp, {x}); }
inline Value expm1(Value x) { return apply(Op::Expm1, {x}); }
inline Value log(Value x) { return apply(Op::Log, {x}); }
inline Value log1p(Value x) { return apply(Op::Log1p, {x}); }
inline Value sin(Value x) { return apply(Op::Sin, {x}); }
inline Value cos(Value x) { return apply(Op::Cos, {x}); }
inline Value tanh(Value x) { return apply(Op::Tanh, {x}); }
inline Value erf(Value x) { return apply(Op::Erf, {x}); }

}  // namespace fusee::ops
