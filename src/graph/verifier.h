// Checks the rules that graph/graph.h and scalar/op.h state, so that a faulty pass is caught where it ran.
#pragma once

#include "graph/graph.h"

namespace fusee::graph {

/// Throws fusee::Error with the first node that breaks a rule, and the rule.
void verify(const Graph& graph);

}  // namespace fusee::graph
