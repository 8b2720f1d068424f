// Waits for another thread's trace or compilation.
#pragma once

#include <chrono>
#include <thread>

namespace fusee {

/// False if `limit` has passed first. It polls: those take milliseconds at least, and a forked child would inherit a
/// condition variable with waiters that never leave it.
template <typename Condition>
bool wait_until(Condition holds, std::chrono::steady_clock::duration limit = std::chrono::years(1)) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace fusee
