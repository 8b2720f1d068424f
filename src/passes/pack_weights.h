// Lays constant weights out as the kernels of products read them fastest. Folding then does that once.
#pragma once

#include <span>

#include "graph/graph.h"
#include "loops/target.h"

namespace fusee::passes {

/// The constant right operand of a Matmul becomes a Remap of a copy in panels: see `kernels::panel_width`.
/// `frozen` are the positions of the inputs that keep their values.
graph::Graph pack_weights(const graph::Graph& graph, std::span<const int> frozen, const loops::Target& target);

/// Whether a weight is widened from as many bytes. Such a one is fastest as it is: the kernel decodes it as it loads.
bool is_quantised(const graph::Graph& graph, graph::ValueId weight);

}  // namespace fusee::passes
