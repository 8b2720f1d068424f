// Finds attention that is written out as two products with a softmax between them, and makes it one node.
//
// The scores may be scaled, added to and masked, in any order. Nothing else may read them or the weights.
// Needs a lowered and simplified graph, and gives one.
#pragma once

#include "graph/graph.h"

namespace fusee::passes {

graph::Graph match_attention(graph::Graph graph);

}  // namespace fusee::passes
