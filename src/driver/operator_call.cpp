#include "driver/operator_call.h"

#include "sym/scope.h"

namespace fusee::driver {
namespace {

runtime::OperatorCall::Argument::Form runtime_form(graph::Argument::Form form) {
  using Form = runtime::OperatorCall::Argument::Form;
  switch (form) {
    case graph::Argument::Form::Tensor: return Form::Tensor;
    case graph::Argument::Form::TensorList: return Form::TensorList;
    case graph::Argument::Form::OptionalTensorList: return Form::OptionalTensorList;
    case graph::Argument::Form::Number: return Form::Number;
    case graph::Argument::Form::WrappedNumber: return Form::WrappedNumber;
    case graph::Argument::Form::IntList: return Form::IntList;
    case graph::Argument::Form::ScalarList: return Form::ScalarList;
    case graph::Argument::Form::Constant: break;
  }
  return Form::Constant;
}

}  // namespace

runtime::OperatorCall::Argument make_argument(const graph::Argument& argument, sym::CalculatorBuilder& calculator) {
  runtime::OperatorCall::Argument made{runtime_form(argument.form), argument.constant, argument.tensors,
                                       argument.written};
  for (const sym::Number& number : argument.numbers)
    made.numbers.push_back({number.kind(), {number.word(), calculator}});
  return made;
}

runtime::OperatorCall make_operator_call(const graph::Graph& graph, const graph::Node& node,
                                         sym::CalculatorBuilder& calculator) {
  runtime::OperatorCall call{.op = node.call->op, .answers = node.call->answers};
  for (const graph::Argument& argument : node.call->arguments)
    call.arguments.push_back(make_argument(argument, calculator));
  for (const graph::Binding& binding : node.call->bindings)
    call.bindings.push_back({graph.scope->slot_of(binding.parameter), binding.index, binding.dim});
  for (const graph::ValueId result : node.results) {
    call.results.push_back(result == graph::kNone ? std::nullopt
                                                  : std::optional(shape_of(graph.type(result), calculator)));
  }
  return call;
}

}  // namespace fusee::driver
