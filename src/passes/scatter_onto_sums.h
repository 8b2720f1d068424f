// Turns `x + scatter_add(zeros, ...)` into a scatter onto x, where few elements get anything. The gradient of an
// embedding that is tied to a model's last layer then needs no table of its own.
#pragma once

#include "graph/graph.h"

namespace fusee::passes {

/// Needs a simplified graph.
graph::Graph scatter_onto_sums(graph::Graph graph);

}  // namespace fusee::passes
