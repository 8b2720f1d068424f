// Splits a long reduction in two: blocks, then their partial results. That gives threads something to share when there
// are few results, and keeps a reduction down the columns of a large matrix within a few rows at a time.
#pragma once

#include "graph/graph.h"

namespace fusee::schedule {

graph::Graph split_reductions(graph::Graph graph);

/// The element that changes nothing when Add, Mul, Min or Max combines it with another.
c10::IValue identity_of(scalar::Op op, c10::ScalarType dtype);

}  // namespace fusee::schedule
