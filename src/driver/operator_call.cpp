#include "driver/operator_call.h"

namespace fusee::driver {
namespace {

runtime::OperatorCall::Argument::Form runtime_form(graph::Argument::Form form) {
  using Form = runtime::OperatorCall::Argument::Form;
  switch (form) {
    case graph::Argument::Form::Tensor: return Form::Tensor;
    case graph::Argument::Form::TensorList: return Form::TensorList;
    case graph::Argument::Form::OptionalTensorList: return Form::OptionalTensorList;
    default: return Form::Constant;
  }
}

}  // namespace

runtime::Layout layout_of(const graph::Type& type) {
  runtime::Layout layout{type.dtype, type.device, {}, {}};
  for (const sym::Expr& size : type.sizes) layout.sizes.push_back(size.value());
  for (const sym::Expr& stride : type.strides) layout.strides.push_back(stride.value());
  return layout;
}

runtime::OperatorCall make_operator_call(const graph::Graph& graph, const graph::Node& node) {
  runtime::OperatorCall call{node.call->op, {}, node.call->answers, {}};
  for (const graph::Argument& argument : node.call->arguments) {
    call.arguments.push_back({runtime_form(argument.form), argument.constant, argument.tensors, argument.written});
  }
  for (const graph::ValueId result : node.results) {
    call.results.push_back(result == graph::kNone ? std::nullopt : std::optional(layout_of(graph.type(result))));
  }
  return call;
}

}  // namespace fusee::driver
