// Reorders kernels where that lowers the most memory that is alive at once.
//
// A buffer is *idle* at the peak if the kernel there does not touch it. Either its maker can then wait until after the
// peak, or its last reader can come before it, each with the kernels that are tied to it. A few such moves are tried,
// and kept if they gain enough to make up for leaving eager's order, which is usually good for the cache.
#pragma once

#include <c10/util/FunctionRef.h>

#include <vector>

#include "schedule/timeline.h"

namespace fusee::schedule {

/// `is_private` tells the buffers that need no memory.
void lower_peak(std::vector<Timeline::Entry>& entries, const graph::Graph& graph,
                std::span<const graph::ValueId> outputs, c10::function_ref<bool(graph::ValueId)> is_private);

}  // namespace fusee::schedule
