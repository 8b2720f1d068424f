// ATen's threads. `at::parallel_for` itself is a template, and is silently serial in a library built without OpenMP.
#pragma once

#include <torch/csrc/stable/c/shim.h>

#include <fusee/error.h>

namespace fusee::runtime {

/// Calls `work(begin, end)` on ranges that cover [0, count), of at least `grain` each. `work` must not throw.
template <class Work>
void parallel_for(int64_t count, int64_t grain, Work work) {
  const auto run = [](int64_t begin, int64_t end, void* context) { (*static_cast<Work*>(context))(begin, end); };
  if (torch_parallel_for(0, count, grain, run, &work) != AOTI_TORCH_SUCCESS) throw Error("ATen's threads failed.");
}

}  // namespace fusee::runtime
