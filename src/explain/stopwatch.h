// Times machine code.
#pragma once

#include <algorithm>
#include <chrono>
#include <limits>

#include "runtime/launch.h"

namespace fusee::explain {

/// The seconds of the fastest of a few runs. The first fills the caches and wakes the threads.
inline double best_seconds(std::span<const runtime::Job> jobs) {
  constexpr int kLeastRuns = 3;
  constexpr int kMostRuns = 30;
  constexpr double kEnoughSeconds = 0.005;
  double best = std::numeric_limits<double>::infinity();
  double total = 0;
  for (int run = 0; run < kLeastRuns || (run < kMostRuns && total < kEnoughSeconds); ++run) {
    const auto start = std::chrono::steady_clock::now();
    runtime::run_in_parallel(jobs);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    best = std::min(best, elapsed.count());
    total += elapsed.count();
  }
  // A clock may be too coarse to see a small kernel.
  return std::max(best, 1e-9);
}

}  // namespace fusee::explain
