// What the scheduler needs to know of a processor. It names no instruction.
#pragma once

#include <cstdint>

namespace fusee::loops {

inline constexpr int64_t kCacheLine = 64;
inline int64_t whole_lines(int64_t bytes) { return (bytes + kCacheLine - 1) & -kCacheLine; }

/// Up to this step from lane to lane, a load is whole vectors and shuffles. Beyond it, it is a gather.
inline constexpr int64_t kMaxShuffledStride = 8;

/// This many gathers of neighbouring elements are done as one transpose, at a fraction of the cost.
inline constexpr int kTileColumns = 4;

/// The least work, in vector instructions, that is worth waking a thread for.
inline constexpr double kMinCostPerThread = 4000;

struct Target {
  int vector_bytes = 16;
  int vector_registers = 16;
  int threads = 1;
  /// A matrix product whose rows, columns and depth are all at least this is left to the BLAS under ATen.
  int64_t large_product = 512;
};

}  // namespace fusee::loops
