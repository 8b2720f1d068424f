#include "store/check_graph.h"

#include <fusee/error.h>

#include <algorithm>
#include <array>
#include <utility>

#include "graph/failure.h"
#include "graph/lifetimes.h"
#include "graph/verifier.h"
#include "store/check_call.h"
#include "store/operators.h"
#include "sym/bounds.h"
#include "sym/scope.h"

namespace fusee::store {
namespace {

using graph::Graph;
using graph::Node;
using graph::Type;

std::string call_at_its_line(const Node& node) {
  const bool has_line = node.source && !node.source->location.empty();
  return c10::str(node.call->op.operator_name(), has_line ? " at " + node.source->location : "");
}

bool has_only_its_fields(const Node& node) {
  const bool has_constant = node.kind == graph::Kind::Literal || node.kind == graph::Kind::Constant;
  const bool has_offset = node.kind == graph::Kind::View || node.kind == graph::Kind::Update;
  return node.op == scalar::Op::Cast && node.dims.empty() && node.number == sym::Number() &&
         (has_constant || node.constant.isNone()) && (has_offset || node.offset == 0) &&
         (node.kind == graph::Kind::Update || node.map.empty());
}

/// Goes through a verified graph in order. Beside it grows the graph of one call, the example, in which all sizes are
/// constant, so that the verifier's rules for views are exact.
class GraphChecker {
 public:
  explicit GraphChecker(const Graph& graph) : graph_(&graph), scope_(graph.scope.get()) {}

  void check() && {
    add_inputs();
    for (const Node& node : graph_->nodes()) {
      add_node(node);
      add_inputs();
    }
    for (int parameter = 0; scope_ != nullptr && parameter < scope_->parameter_count(); ++parameter) {
      require(stage_of(parameter) <= data_read_, "p", parameter, " is never read");
    }
    if (scope_ != nullptr) graph::verify(example_);
  }

 private:
  template <class... Words>
  void require(bool holds, const Words&... rule) const {
    if (!holds) throw Error(c10::str(graph::kInvalidGraph, "node ", example_.nodes().size(), ": ", rule...));
  }

  int stage_of(int parameter) const { return scope_->stage_of(sym::Expr::parameter(parameter, sym::kUnbounded)); }

  sym::Expr example_of(const sym::Expr& expr) const {
    if (expr.is_constant()) return expr;
    require(is_over(expr, scope_), expr, " must be over the parameters of the scope");
    require(scope_->stage_of(expr) <= data_read_, expr, " is used before it is read");
    return scope_->example(expr);
  }

  sym::Exprs example_of(sym::Exprs exprs) const {
    for (sym::Expr& expr : exprs) expr = example_of(expr);
    return exprs;
  }

  Type example_of(const Type& type) const {
    require(!c10::isQIntType(type.dtype), "a tensor must not be quantised");
    Type example{type.dtype, example_of(type.sizes), example_of(type.strides), type.device};
    // These throw past 64 bits.
    graph::bytes_of(example);
    graph::bytes_of(Type::contiguous(example.dtype, example.sizes));
    return example;
  }

  void add_inputs() {
    while (example_.value_count() < graph_->value_count() && graph_->definition(example_.value_count()) == nullptr) {
      example_.add_input(example_of(graph_->type(example_.value_count())));
    }
  }

  void bind(const graph::Binding& binding, const graph::Call& call) {
    const int parameter = binding.parameter;
    const bool is_free =
        scope_ != nullptr && parameter >= 0 && parameter < scope_->parameter_count() && scope_->slot_of(parameter) >= 0;
    require(is_free && stage_of(parameter) == ++data_read_, "p", parameter, " is not the next datum");
    const sym::Number::Kind kind = scope_->kind_of(parameter);
    const bool is_int = binding.dim || call.answers[binding.index].isInt();
    const bool is_float = !binding.dim && call.answers[binding.index].isDouble();
    require(is_int ? kind == sym::Number::Kind::Int : is_float && kind == sym::Number::Kind::Float, "p", parameter,
            " is bound to a number of another kind");
    require(binding.dim || call.op.operator_name().name == "aten::_local_scalar_dense", "only an item can be bound");
  }

  void check_call(const Node& node) {
    if (const std::optional<std::string> mismatch = mismatch_with_schema(node)) {
      require(false, call_at_its_line(node), " ", *mismatch);
    }
    for (const graph::Argument& argument : node.call->arguments) {
      for (const sym::Number& number : argument.numbers) example_of(number.word());
    }
    for (const graph::Binding& binding : node.call->bindings) bind(binding, *node.call);
  }

  void add_node(Node node) {
    constexpr std::array kKinds{graph::Kind::Call, graph::Kind::Literal, graph::Kind::Constant, graph::Kind::View,
                                graph::Kind::Update};
    require(std::ranges::count(kKinds, node.kind) > 0 && has_only_its_fields(node), "a file holds no such node");
    require(node.source != nullptr, "it must name its source");
    if (node.kind == graph::Kind::Literal) {
      require(node.constant.toTensor().device() == graph_->type(node.result()).device,
              "the tensor is on another device");
    }
    if (node.kind == graph::Kind::Call) check_call(node);
    node.map = example_of(std::move(node.map));
    node.offset = example_of(node.offset);
    std::vector<std::optional<Type>> types = graph_->result_types(node);
    for (std::optional<Type>& type : types) {
      if (type) type = example_of(*type);
    }
    example_.add(std::move(node), types);
  }

  const Graph* graph_;
  const sym::Scope* scope_;
  Graph example_;
  int data_read_ = 0;
};

}  // namespace

void check_operators(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if (node.kind != graph::Kind::Call) continue;
    if (const std::optional<std::string> objection = objection_to(*node.call)) {
      throw Error(c10::str("the operator ", call_at_its_line(node), " ", *objection));
    }
  }
}

void check_graph(const Graph& graph) {
  graph::verify(graph);
  check_operators(graph);
  graph::with_context([&] { GraphChecker(graph).check(); }, graph::kInvalidGraph);
}

bool is_over(const sym::Expr& expression, const sym::Scope* scope) {
  return scope != nullptr ? expression.is_uniform() : expression.is_constant();
}

}  // namespace fusee::store
