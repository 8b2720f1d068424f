// Replaces calls of operators by primitives, using the formulas in src/ops.
#pragma once

#include "graph/graph.h"

namespace fusee::passes {

/// Needs a functional graph. A call stays if it has no formula, if generated code cannot hold one of its tensors, if
/// its formula declines, or if it is a matrix product whose three sizes are all `large_product` or more.
/// Every value keeps its type. Formulas leave unused values behind, for `simplify` to drop.
graph::Graph lower(const graph::Graph& graph, int64_t large_product = INT64_MAX);

}  // namespace fusee::passes
