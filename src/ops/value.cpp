#include "ops/value.h"

#include <c10/core/DefaultDtype.h>

#include <algorithm>

#include "ops/broadcast.h"
#include "ops/number.h"
#include "sym/bounds.h"
#include "sym/scope.h"

namespace fusee::ops {
namespace {

using graph::Kind;
using graph::Type;

bool repeats_elements(const Type& type) {
  for (int dim = 0; dim < type.rank(); ++dim) {
    if (type.strides[dim] == 0 && type.sizes[dim] != 1) return true;
  }
  return false;
}

/// Dense, in the order of the first operand that is not broadcast.
Type elementwise_type(ScalarType dtype, const Exprs& sizes, std::span<const Value> operands) {
  for (const Value& operand : operands) {
    const Type& type = operand.graph().type(operand.id());
    if (type.sizes == sizes && !repeats_elements(type)) return Type::dense(dtype, sizes, type.order());
  }
  return Type::contiguous(dtype, sizes);
}

Value add_elementwise(Op op, std::span<const Value> operands, Type type) {
  graph::Graph& graph = operands.front().graph();
  if (type.numel() == 0) return full(graph, std::move(type), 0);
  graph::Node node;
  node.op = op;
  for (const Value& operand : operands) node.inputs.push_back(operand.id());
  return {graph, graph.add(std::move(node), std::move(type))};
}

void add_effect(Kind kind, Value x, sym::Number number = {}) {
  if (x.is_empty()) return;
  graph::Node node;
  node.kind = kind;
  node.inputs = {x.id()};
  node.number = std::move(number);
  x.graph().add(std::move(node), std::span<const std::optional<Type>>());
}

}  // namespace

Type Value::type() const { return is_number() ? Type::contiguous(dtype(), {}) : graph_->type(id_); }

ScalarType Value::dtype() const {
  if (!is_number()) return graph_->type(id_).dtype;
  if (number_.is_float()) return c10::get_default_dtype_as_scalartype();
  return number_.kind() == sym::Number::Kind::Bool ? c10::kBool : c10::kLong;
}

Value Value::to(ScalarType dtype) const {
  decline_unless(graph::native_dtype(dtype).has_value());
  if (is_number()) return full(*graph_, Type::contiguous(dtype, {}), *this);
  if (dtype == this->dtype()) return *this;
  return add_elementwise(Op::Cast, {this, 1}, elementwise_type(dtype, sizes(), {this, 1}));
}

Value Value::constant(Value number) const { return full(*graph_, Type::contiguous(dtype(), {}), number); }

Value full(graph::Graph& graph, Type type, Value number) {
  TORCH_INTERNAL_ASSERT(number.is_number());
  sym::Number named = number.number().number();
  if (!named.is_constant()) named = graph.scope->name(named);
  graph::Node node;
  if (named.is_constant()) {
    node.kind = Kind::Constant;
    node.constant = to_ivalue(convert(number_of(named), type.dtype));
  } else {
    node.kind = Kind::Number;
    node.number = std::move(named);
  }
  return {graph, graph.add(std::move(node), std::move(type))};
}

Value copy_as(Value x, Type type) { return add_elementwise(Op::Cast, {&x, 1}, std::move(type)); }

Value bitcast(Value x, ScalarType dtype) {
  return add_elementwise(Op::Bitcast, {&x, 1}, elementwise_type(dtype, x.sizes(), {&x, 1}));
}

void require(Value condition) { add_effect(Kind::Require, condition); }

void guard(Value condition) { add_effect(Kind::Guard, condition); }

void read_datum(Value x, int parameter) {
  using enum sym::Number::Kind;
  const sym::Number::Kind integral = x.dtype() == c10::kBool ? Bool : Int;
  add_effect(Kind::Read, x.to(x.is_float() ? c10::kDouble : c10::kLong),
             {x.is_float() ? Float : integral, Expr::parameter(parameter, sym::kUnbounded)});
}

Value apply(Op op, std::initializer_list<Value> operands) {
  std::vector<Value> values(operands);
  const std::span<Value> data = std::span(values).subspan(op == Op::Select ? 1 : 0);
  const auto tensor = std::ranges::find_if_not(data, &Value::is_number);
  TORCH_INTERNAL_ASSERT(tensor != data.end(), "an operation on numbers alone has no dtype");
  const ScalarType dtype = tensor->dtype();
  decline_unless(tensor->is_float() || !scalar::is_float_only(op));

  const ScalarType computed = tensor->is_half() && op != Op::Select ? c10::kFloat : dtype;
  graph::Graph& graph = tensor->graph();
  for (Value& value : data) {
    decline_unless(value.is_number() || value.dtype() == dtype);
    value = value.is_number() ? full(graph, Type::contiguous(computed, {}), value) : value.to(computed);
  }
  Exprs sizes;
  for (const Value& value : values) sizes = broadcast(graph, sizes, value.sizes());
  for (Value& value : values) value = conform(value, sizes);
  if (scalar::is_comparison(op)) return add_elementwise(op, values, elementwise_type(c10::kBool, sizes, values));
  return add_elementwise(op, values, elementwise_type(computed, sizes, values)).to(dtype);
}

}  // namespace fusee::ops
