// Lets neighbouring kernels that read one input, as the projections of an attention layer do, run as one launch.
#pragma once

#include <span>
#include <utility>

#include "schedule/schedule.h"

namespace fusee::schedule {

/// Sets `KernelStep::joins_previous`, for kernels that are large enough for threads and cannot stop a run.
void join_siblings(std::span<Step> steps);

/// The first and the last of the steps that run at the same time as this one.
std::pair<int, int> siblings_of(std::span<const Step> steps, int step);

}  // namespace fusee::schedule
