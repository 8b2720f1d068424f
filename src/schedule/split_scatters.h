// Lets threads share a long scatter that combines into a small tensor, as a histogram's does. The source is cut into a
// fixed number of parts, each of which is scattered into a tensor of its own, and those are then combined in order. So
// the result does not depend on the threads. An element of -0.0 that nothing is added to would become 0.0, so a
// float base must be a constant, as it is in a histogram.
#pragma once

#include "graph/graph.h"

namespace fusee::schedule {

graph::Graph split_scatters(graph::Graph graph);

/// Whether a dimension of a Scatter's source has a coordinate of the base to itself, so that its iterations never meet.
bool is_independent(const graph::Graph& graph, const graph::Node& scatter, int dim);

}  // namespace fusee::schedule
