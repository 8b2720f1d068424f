// What the rest of the compiler asks of the operators.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace fusee::ops {

/// The primitives that do what `call`, a node of `graph`, does; nothing if it must be left to ATen.
///
/// The inputs and outputs of the expansion are the call's inputs and results, without the kNone among them. Each output
/// has the declared sizes, but the dtype that it was computed in, and any strides. It shares the graph's scope, which
/// is that of `passes::instantiate`, and may add assumptions to it.
std::optional<graph::Graph> expansion(const graph::Graph& graph, const graph::Node& call);

}  // namespace fusee::ops
