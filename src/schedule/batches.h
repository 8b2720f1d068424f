// Makes one launch of many that need nothing of each other and next to no memory of their own, as the norms and the
// updates of a model's parameters are. Together they are worth the threads, and wait for them only once.
#pragma once

#include <span>

#include "schedule/schedule.h"

namespace fusee::schedule {

/// Sets `KernelStep::joins_previous` for more steps, after `join_siblings`.
void join_batches(const graph::Graph& graph, std::span<Step> steps);

}  // namespace fusee::schedule
