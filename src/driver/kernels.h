// Machine code for the kernels of a schedule. The work is shared among ATen's threads.
#pragma once

#include "codegen/jit.h"
#include "schedule/schedule.h"

namespace fusee::driver {

struct Kernels {
  /// For each step; null where it is no kernel.
  std::vector<loops::Kernel> of_step;
  std::vector<std::shared_ptr<const void>> code;
};

Kernels emit_kernels(const schedule::Schedule& schedule, const codegen::Jit& jit);

}  // namespace fusee::driver
