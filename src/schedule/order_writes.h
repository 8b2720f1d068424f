// Orders the nodes of a graph that writes to its inputs, so that the writes can be made in place and need no undoing.
//
// An optimiser is the case in point. It reads a step count for each parameter, any of which may end the run, and in its
// `foreach` form it takes all parameters through one operator before the next. Afterwards the counts are read first,
// and the nodes that update one parameter stand together. Only pointwise nodes, views and Reads move.
#pragma once

#include "graph/graph.h"

namespace fusee::schedule {

graph::Graph order_writes(graph::Graph graph);

}  // namespace fusee::schedule
