// Reads a slice from where it was computed, and not from the tensor that it was written into. So `gates.chunk(4)`
// followed by in-place activations fuses like the same code without writes, and the Updates are left dead.
#pragma once

#include "graph/graph.h"

namespace fusee::passes {

/// Needs a lowered graph. Calls keep their operands, as they can see strides.
graph::Graph forward_updates(graph::Graph graph);

}  // namespace fusee::passes
