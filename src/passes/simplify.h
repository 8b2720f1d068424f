// Removes the work that a graph does not need, in time linear in its size.
#pragma once

#include "graph/graph.h"

namespace fusee::passes {

/// Drops dead and repeated nodes, folds constants and joins chains of remaps, without changing a bit of any result.
/// Nodes keep their order, and a value keeps its strides wherever they can be seen.
graph::Graph simplify(graph::Graph graph);

}  // namespace fusee::passes
