// Runs kernels on ATen's threads.
#pragma once

#include <cstdint>
#include <span>

#include "loops/kernel.h"

namespace fusee::runtime {

struct Job {
  loops::Kernel kernel = nullptr;
  void* const* arguments = nullptr;
  int64_t tasks = 0;
  /// How many threads its work would be worth.
  double worth = 0;
};

/// Runs all tasks of jobs that do not depend on each other, with one barrier, and gives all the flags that they raised.
/// A thread starts with the same part of each job on every call, whose memory it may still have in its cache. When it
/// is done it helps its neighbours, as one of them may have been woken late, or share its core.
uint32_t run_in_parallel(std::span<const Job> jobs);

}  // namespace fusee::runtime
