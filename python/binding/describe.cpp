#include "binding/describe.h"

#include <fusee/error.h>
#include <pybind11/stl.h>
#include <torch/csrc/jit/python/pybind_utils.h>

#include "binding/bundle.h"
#include "graph/graph.h"
#include "graph/spelling.h"
#include "runtime/boundary.h"

namespace fusee::binding {
namespace {

using namespace pybind11::literals;
using runtime::Boundary;

py::object describe_layout(const runtime::Layout& layout) {
  return bundle("dtype"_a = layout.dtype, "device"_a = layout.device,
                "sizes"_a = std::vector(layout.sizes.begin(), layout.sizes.end()),
                "strides"_a = std::vector(layout.strides.begin(), layout.strides.end()));
}

py::object describe_type(const graph::Type& type) {
  return bundle("dtype"_a = type.dtype, "device"_a = type.device, "sizes"_a = sym::values(type.sizes),
                "strides"_a = sym::values(type.strides));
}

/// Enumerations are held as plain integers: only the schema tells them apart.
py::object describe_constant(const c10::IValue& constant, const c10::Argument& parameter) {
  c10::TypePtr type = parameter.real_type();
  if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
  switch (constant.isInt() ? type->kind() : c10::TypeKind::AnyType) {
    case c10::TypeKind::ScalarTypeType: return py::cast(constant.toScalarType());
    case c10::TypeKind::LayoutType: return py::cast(constant.toLayout());
    case c10::TypeKind::MemoryFormatType: return py::cast(constant.toMemoryFormat());
    default: return torch::jit::toPyObject(constant);
  }
}

py::object describe_call(const graph::Call& call) {
  using Form = graph::Argument::Form;
  py::list arguments;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const graph::Argument& argument = call.arguments[i];
    arguments.append(bundle("constant"_a = describe_constant(argument.constant, call.op.schema().arguments()[i]),
                            "is_constant"_a = argument.form == Form::Constant,
                            "is_list"_a = argument.form != Form::Tensor, "tensors"_a = argument.tensors,
                            "written"_a = argument.written));
  }
  const c10::OperatorName& name = call.op.operator_name();
  return bundle("name"_a = name.name, "overload"_a = name.overload_name, "arguments"_a = arguments,
                "answers"_a = list_of(call.answers, torch::jit::toPyObject));
}

py::object describe_node(const graph::Node& node) {
  return bundle("kind"_a = graph::name_of(node.kind), "inputs"_a = node.inputs, "results"_a = node.results,
                "map"_a = list_of(node.map, [](const sym::Expr& stride) { return stride.value(); }),
                "offset"_a = node.offset.value(), "constant"_a = torch::jit::toPyObject(node.constant),
                "call"_a = node.call ? describe_call(*node.call) : py::none(), "location"_a = node.source->location);
}

py::object describe_graph(const graph::Graph& graph) {
  py::list types;
  for (graph::ValueId value = 0; value < graph.value_count(); ++value) {
    types.append(describe_type(graph.type(value)));
  }
  const auto describe_write = [](const graph::Write& write) { return py::make_tuple(write.input, write.value); };
  return bundle("types"_a = types, "inputs"_a = graph.inputs(), "nodes"_a = list_of(graph.nodes(), describe_node),
                "outputs"_a = graph.outputs, "writes"_a = list_of(graph.writes, describe_write));
}

at::Tensor held_tensor(const Boundary::Held& held) {
  at::Tensor tensor(held.tensor.lock());
  if (!tensor.defined()) throw Error("fusee: a tensor that the traced function closed over is gone. Trace it again.");
  return tensor;
}

py::object describe_window(const Boundary::Window& window) {
  return bundle("input"_a = window.input, "type"_a = describe_layout(window.geometry),
                "offset"_a = window.geometry.offset, "grows"_a = window.grows);
}

py::object describe_result(const Boundary::Result& result) {
  using From = Boundary::Result::From;
  const char* source = result.from == From::Input ? "input" : (result.from == From::Output ? "output" : "result");
  return bundle("source"_a = source, "index"_a = result.index,
                "is_itself"_a = result.as == Boundary::Result::As::Itself, "type"_a = describe_layout(result.geometry),
                "offset"_a = result.geometry.offset);
}

}  // namespace

py::object describe(const api::Traced& traced) {
  traced.require_trusted();
  const Boundary& boundary = traced.boundary();
  return bundle("graph"_a = describe_graph(traced.graph()), "held"_a = list_of(boundary.held, held_tensor),
                "gradients"_a = boundary.gradients,
                "sets_gradients"_a = !boundary.gradient_writes.empty() || !boundary.flags.empty(),
                "windows"_a = list_of(boundary.windows, describe_window),
                "results"_a = list_of(boundary.results, describe_result),
                "reshapes"_a = list_of(boundary.reshapes, describe_window));
}

}  // namespace fusee::binding
