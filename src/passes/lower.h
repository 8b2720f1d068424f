// Replaces calls of operators by primitives, using the formulas in src/ops.
#pragma once

#include "graph/graph.h"

namespace fusee::passes {

/// Needs a functional graph. A call stays if it has no formula, if generated code cannot hold one of its tensors, or if
/// its formula declines. Every value keeps its type. Formulas leave unused values behind, for `simplify` to drop.
/// So does a matrix product whose three sizes are all `large_product` or more.
graph::Graph lower(const graph::Graph& graph, int64_t large_product = INT64_MAX);

}  // namespace fusee::passes
