// Joins a schedule, its memory and its machine code into the flat instructions of a program.
#pragma once

#include "driver/kernels.h"
#include "runtime/program.h"
#include "schedule/memory_plan.h"

namespace fusee::driver {

std::unique_ptr<runtime::Program> link(const schedule::Schedule& schedule, const schedule::MemoryPlan& memory,
                                       Kernels kernels);

}  // namespace fusee::driver
