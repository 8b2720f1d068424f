// In which layout a forward pass best keeps a value that only its backward pass reads.
//
// With eager's strides, each image between two convolutions would be transposed to be saved, and again to be read.
#pragma once

#include "graph/graph.h"

namespace fusee::passes {

/// A type for each value of a graph that is not yet lowered: with the channels last where `choose_layouts` is likely to
/// put them there, and else its own. A wrong guess costs a transpose.
std::vector<graph::Type> saved_layouts(const graph::Graph& graph);

}  // namespace fusee::passes
