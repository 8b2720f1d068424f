// Computes a large, cheap value again where it would otherwise wait in memory for a distant reader, if its operands are
// alive then anyway. So a backward pass normalises its input again, and the forward pass's copy is free at once.
#pragma once

#include "graph/graph.h"

namespace fusee::schedule {

graph::Graph recompute_distant(graph::Graph graph);

}  // namespace fusee::schedule
