// Builds the loop nest that a plan describes.
#pragma once

#include <c10/util/FunctionRef.h>

#include "schedule/loop_plan.h"

namespace fusee::schedule {

/// `is_private` tells the buffers that nothing outside the group touches. They end up in registers where they can, or
/// else in one row's worth of stack.
loops::Nest build_nest(const LoopPlan& plan, const Storage& storage,
                       c10::function_ref<bool(graph::ValueId)> is_private);

}  // namespace fusee::schedule
