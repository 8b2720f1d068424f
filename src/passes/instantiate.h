// Fits a functional graph to one class of sizes, so that the later passes need not think of the edge cases.
#pragma once

#include <cstdint>
#include <span>

#include "graph/graph.h"

namespace fusee::passes {

/// The class is that of a call whose free parameters are `free`. The result has a fork of the graph's scope, whose
/// assumptions describe the class, and its expressions are resolved in that scope.
///
/// Afterwards a size that is not constant is at least one, and its parameters' bounds show that wherever they can. A
/// size that is zero or one in the call is a constant (one only where the equation can be solved). So is a very
/// short last dimension of an input. No size, stride or offset holds a minimum or a maximum. Arguments whose numbers
/// are all constant are plain constants. A call that had a size which became zero has `has_guessed_sizes`, so that ATen
/// decides whether that is an error.
graph::Graph instantiate(const graph::Graph& graph, std::span<const int64_t> free);

}  // namespace fusee::passes
