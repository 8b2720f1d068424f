// From the graph's description of a tensor or a call to the runtime's.
#pragma once

#include "graph/graph.h"
#include "runtime/operator_call.h"

namespace fusee::driver {

inline runtime::Shape shape_of(const graph::Type& type, sym::CalculatorBuilder& calculator) {
  return {type.dtype, type.device, type.sizes, type.strides, calculator};
}

runtime::OperatorCall::Argument make_argument(const graph::Argument& argument, sym::CalculatorBuilder& calculator);
/// `node` must be a Call of `graph`.
runtime::OperatorCall make_operator_call(const graph::Graph& graph, const graph::Node& node,
                                         sym::CalculatorBuilder& calculator);

}  // namespace fusee::driver
