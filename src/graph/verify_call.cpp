#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <utility>

#include "graph/node_rules.h"
#include "support/schema.h"

namespace fusee::graph {
namespace {

class CallVerifier : NodeRules {
 public:
  CallVerifier(const Graph& graph, const Node& node) : NodeRules(graph, node) {}

  void verify() const {
    require(node_->call != nullptr, "a call must have an operator");
    const std::vector<Argument>& arguments = node_->call->arguments;
    const std::vector<c10::Argument>& formals = node_->call->op.schema().arguments();
    require(arguments.size() == formals.size(), "the number of arguments must be ", formals.size());
    std::span<const ValueId> rest = node_->inputs;
    size_t copies = 0;
    for (size_t i = 0; i < formals.size(); ++i) {
      const size_t count = arguments[i].tensors;
      require(count <= rest.size(), "the arguments take more inputs than there are");
      argument(arguments[i], formals[i], rest.first(count));
      rest = rest.subspan(count);
      if (arguments[i].written) copies += count;
    }
    require(rest.empty(), "the arguments take fewer inputs than there are");
    require(node_->results.size() >= copies, "each written tensor must have a result");
    const std::vector<Binding>& bindings = node_->call->bindings;
    require(std::ranges::adjacent_find(bindings, std::greater_equal(), &Binding::parameter) == bindings.end(),
            "the parameters of the bindings must ascend");
    for (const Binding& bound : bindings) binding(bound);
  }

 private:
  void binding(const Binding& bound) const {
    const auto is_below = [](int index, size_t count) { return index >= 0 && std::cmp_less(index, count); };
    if (!bound.dim) {
      require(is_below(bound.index, node_->call->answers.size()), "p", bound.parameter, " must be bound to an answer");
      return;
    }
    const ValueId value = is_below(bound.index, node_->results.size()) ? node_->results[bound.index] : kNone;
    require(value != kNone && is_below(*bound.dim, graph_->type(value).sizes.size()), "p", bound.parameter,
            " must be bound to a size of a result");
  }

  void numbers(const Argument& given, const std::string& name) const {
    using Form = Argument::Form;
    if (given.form < Form::Number) {
      require(given.numbers.empty(), "'", name, "' must take no number");
      return;
    }
    const auto is_int = [](const sym::Number& number) { return number.kind() == sym::Number::Kind::Int; };
    require(given.tensors == 0, "the numbers of '", name, "' must take no input");
    require(given.form >= Form::IntList || given.numbers.size() == 1, "'", name, "' must take one number");
    require(given.form != Form::IntList || std::ranges::all_of(given.numbers, is_int), "'", name, "' must take ints");
    require(std::ranges::all_of(given.numbers, &sym::Expr::is_uniform, &sym::Number::word), "the numbers of '", name,
            "' must have no symbol");
  }

  void argument(const Argument& given, const c10::Argument& formal, std::span<const ValueId> tensors) const {
    using Form = Argument::Form;
    const std::string& name = formal.name();
    require(given.form != Form::Constant || tensors.empty(), "the constant '", name, "' must take no input");
    require(given.form != Form::Tensor || tensors.size() == 1, "the tensor '", name, "' must take one input");
    require(given.form != Form::TensorList || std::ranges::count(tensors, kNone) == 0, "the list '", name,
            "' has a gap");
    numbers(given, name);
    const bool is_mutated = is_marked_written(formal);
    const bool is_literal = given.constant.isTensor() && given.constant.toTensor().defined();
    require(!is_mutated || !is_literal, "the operator writes the constant '", name, "'");
    require(!is_mutated || tensors.empty() || given.written, "'", name, "' must be marked as written");
  }
};

}  // namespace

void verify_call(const Graph& graph, const Node& node) { CallVerifier(graph, node).verify(); }

}  // namespace fusee::graph
