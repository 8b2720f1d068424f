#include "passes/peephole.h"

#include <algorithm>
#include <cmath>

#include "ops/number.h"
#include "sym/algebra.h"

namespace fusee::passes {
namespace {

using graph::Graph;
using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;
using ops::Number;
using scalar::Op;

/// The number in every element of `value`, if there is one.
std::optional<Number> splat(const Graph& graph, ValueId value) {
  const Node* node = graph.definition(value);
  const Type& type = graph.type(value);
  if (node == nullptr || !type.is_native()) return std::nullopt;
  if (node->kind == Kind::View && graph.type(node->inputs[0]).dtype == type.dtype) return splat(graph, node->inputs[0]);
  if (node->kind != Kind::Constant) return std::nullopt;
  const std::optional<Number> number = ops::number_of(node->constant.toScalar());
  return number ? std::optional(ops::convert(*number, type.dtype)) : std::nullopt;
}

template <class T>
T as(const Number& number) {
  return std::visit([](auto value) { return static_cast<T>(value); }, number);
}

Node constant_node(const Number& number, c10::ScalarType dtype) {
  Node node;
  node.kind = Kind::Constant;
  node.constant = ops::to_ivalue(ops::convert(number, dtype));
  return node;
}

Node copy_node(ValueId value) {
  Node node;
  node.inputs = {value};
  return node;
}

/// A float operation done in double and then rounded gives the same bits: double has over twice the precision.
std::optional<Number> fold_floats(Op op, double a, double b) {
  switch (op) {
    case Op::Neg: return -a;
    case Op::Sqrt: return std::sqrt(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    default: return std::nullopt;
  }
}

/// Unsigned, so that it wraps.
std::optional<Number> fold_integers(Op op, uint64_t a, uint64_t b) {
  switch (op) {
    case Op::Neg: return static_cast<int64_t>(-a);
    case Op::Add: return static_cast<int64_t>(a + b);
    case Op::Sub: return static_cast<int64_t>(a - b);
    case Op::Mul: return static_cast<int64_t>(a * b);
    case Op::And: return static_cast<int64_t>(a & b);
    case Op::Or: return static_cast<int64_t>(a | b);
    default: return std::nullopt;
  }
}

/// `a` and `b` have one dtype. A unary operation ignores `b`.
std::optional<Number> fold_numbers(Op op, const Number& a, const Number& b, c10::ScalarType result) {
  const bool is_float = std::holds_alternative<double>(a);
  switch (op) {
    // What a float that is out of an integer's range converts to is the machine's choice.
    case Op::Cast: return is_float && c10::isIntegralType(result, false) ? std::nullopt : std::optional(a);
    case Op::Eq: return a == b;
    case Op::Ne: return a != b;
    case Op::Lt: return a < b;
    case Op::Le: return a <= b;
    default: break;
  }
  return is_float ? fold_floats(op, as<double>(a), as<double>(b)) : fold_integers(op, as<uint64_t>(a), as<uint64_t>(b));
}

/// Whether `op` with `number` on its right gives its left operand back.
bool is_right_identity(Op op, const Number& number) {
  const auto value = as<double>(number);
  const bool is_float = std::holds_alternative<double>(number);
  switch (op) {
    // -0.0 + 0.0 is 0.0, so only one of the two zeros will do.
    case Op::Add: return value == 0 && (!is_float || std::signbit(value));
    case Op::Sub: return value == 0 && !std::signbit(value);
    case Op::Mul:
    case Op::Div: return value == 1;
    case Op::And: return number == Number(true);
    case Op::Or: return value == 0;
    default: return false;
  }
}

/// Whether `value` is a cast to int64 from this narrower integer type.
bool is_widened_from(const Graph& graph, ValueId value, c10::ScalarType dtype) {
  const Node* cast = graph.definition(value);
  if (cast == nullptr || cast->kind != Kind::Elementwise || cast->op != Op::Cast) return false;
  const Type& narrow = graph.type(cast->inputs.front());
  return narrow.is_native() && narrow.dtype == dtype && dtype != c10::kLong && c10::isIntegralType(dtype, true) &&
         graph.type(value).dtype == c10::kLong;
}

std::optional<Node> simpler_elementwise(const Graph& graph, const Node& node, const Type& type) {
  if (node.op == Op::Cast && is_widened_from(graph, node.inputs.front(), type.dtype))
    return copy_node(graph.definition(node.inputs.front())->inputs.front());
  const std::optional<Number> first = splat(graph, node.inputs.front());
  if (node.op == Op::Select)
    return first ? std::optional(copy_node(node.inputs[as<bool>(*first) ? 1 : 2])) : std::nullopt;
  const std::optional<Number> last = splat(graph, node.inputs.back());
  if (first && last) {
    const std::optional<Number> folded = fold_numbers(node.op, *first, *last, type.dtype);
    return folded ? std::optional(constant_node(*folded, type.dtype)) : std::nullopt;
  }
  if (last && is_right_identity(node.op, *last)) return copy_node(node.inputs.front());
  const bool commutes = node.op != Op::Sub && node.op != Op::Div;
  if (first && commutes && is_right_identity(node.op, *first)) return copy_node(node.inputs.back());
  return std::nullopt;
}

std::optional<Node> simpler_remap(const Graph& graph, const Node& node, const Type& type) {
  const ValueId source = node.inputs.front();
  if (const std::optional<Number> number = splat(graph, source)) return constant_node(*number, type.dtype);
  if (graph.type(source).sizes == type.sizes && node.map == graph::axes(type.sizes)) return copy_node(source);

  const Node* inner = graph.definition(source);
  if (inner == nullptr || inner->kind != Kind::Remap || inner->inputs.size() > 1) return std::nullopt;
  // A chain of maps that each divide could double in size at every step.
  if (!std::ranges::all_of(inner->map, sym::is_affine) && !std::ranges::all_of(node.map, sym::is_affine))
    return std::nullopt;
  Node joined = node;
  joined.inputs.front() = inner->inputs.front();
  joined.map.clear();
  for (const sym::Expr& coordinate : inner->map) joined.map.push_back(coordinate.substitute(node.map));
  return joined;
}

std::optional<Node> simpler(const Graph& graph, const Node& node, const Type& type) {
  if (!type.is_native()) return std::nullopt;
  if (node.kind == Kind::Elementwise) return simpler_elementwise(graph, node, type);
  return node.kind == Kind::Remap ? simpler_remap(graph, node, type) : std::nullopt;
}

}  // namespace

Node peephole(const Graph& graph, Node node, const Type& type) {
  while (std::optional<Node> next = simpler(graph, node, type)) {
    next->results = std::move(node.results);
    next->source = std::move(node.source);
    node = std::move(*next);
  }
  return node;
}

bool always_holds(const Graph& graph, ValueId value) { return splat(graph, value) == Number(true); }

}  // namespace fusee::passes
