// Chooses what a forward pass saves, and so what its backward pass computes again.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace fusee::autograd {

/// `joint` is functional and not lowered. Its first `forward_size` nodes are the forward pass, whose results and writes
/// are the graph's; `forward_inputs` of its inputs are that pass's, and the rest are gradients. The other nodes are the
/// backward pass as eager ran it.
///
/// Gives, in rising order, values of the forward pass from which all that the backward pass reads of it can be computed
/// by cheap nodes that have no effect. None is a View. An input or an output that eager's backward pass reads, itself
/// or through a view, costs nothing. Any other costs a copy, as the caller may write to it before the backward pass.
std::vector<graph::ValueId> choose_saved(const graph::Graph& joint, int forward_size, int forward_inputs);

}  // namespace fusee::autograd
