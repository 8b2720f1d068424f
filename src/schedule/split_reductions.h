// Splits a long reduction in two: blocks, then their partial results. That gives threads something to share when there
// are few results, and keeps a reduction down the columns of a large matrix within a few rows at a time.
#pragma once

#include "graph/graph.h"

namespace fusee::schedule {

graph::Graph split_reductions(const graph::Graph& graph);

}  // namespace fusee::schedule
