// Times a kernel on memory of its own, so that no tensor of the user's is needed or touched.
//
// Any data is safe to run on: kernels clamp their indices, and every operation is total (scalar/op.h).
#pragma once

#include <span>

#include "driver/contents.h"

namespace fusee::explain {

/// In seconds, at the graph's example sizes. `code` has a kernel for each step. Not for a jagged attention, which
/// trusts its offsets.
double time_on_scratch(const graph::Graph& graph, driver::Steps launch, std::span<const loops::Kernel> code);

}  // namespace fusee::explain
