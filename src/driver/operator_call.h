// From the graph's description of a tensor or a call to the runtime's.
#pragma once

#include "graph/graph.h"
#include "runtime/operator_call.h"

namespace fusee::driver {

/// The sizes and strides must be constant.
runtime::Layout layout_of(const graph::Type& type);

/// `node` must be a Call of `graph`.
runtime::OperatorCall make_operator_call(const graph::Graph& graph, const graph::Node& node);

}  // namespace fusee::driver
