// The rewrites of a single node. None changes a bit of its result, but for the payload of a NaN.
#pragma once

#include "graph/graph.h"

namespace fusee::passes {

/// A simpler node with the same elements as `node`, whose inputs are in `graph` and whose result has `type`.
/// Where an existing value has those elements, it is a Cast of that value.
graph::Node peephole(const graph::Graph& graph, graph::Node node, const graph::Type& type);

/// Whether every element of a bool `value` is known to be true.
bool always_holds(const graph::Graph& graph, graph::ValueId value);

}  // namespace fusee::passes
