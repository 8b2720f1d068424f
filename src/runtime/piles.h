// Where a run keeps its intermediates.
//
// Each is a *region* of a *pile*, and rests on the regions below it that are alive at the same time. A pile lies in the
// memory of its *host*, an output that is yet to be written. It lies in the arena if it has no host, or if this call's
// sizes make it too tall for that.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/shape.h"

namespace fusee::runtime {

struct Piles {
  struct Region {
    Amount bytes;
    /// It starts no lower than this, and above the ends of its supports, which are earlier regions.
    int64_t floor = 0;
    std::vector<int> supports;
  };

  struct Pile {
    /// Its regions.
    int begin = 0;
    int end = 0;
    /// The bytes of its host. Zero if it has none.
    Amount room;
  };

  std::vector<Region> regions;
  std::vector<Pile> piles;
};

/// The piles, stacked for the sizes of one call. Each region starts on a cache line.
class StackedPiles {
 public:
  StackedPiles(const Piles& piles, Registers registers);

  int64_t arena_bytes() const { return arena_bytes_; }
  /// These set the pointers, of which there is one for each region, to the regions that lie in that memory.
  void point_into_arena(std::byte* arena, std::span<std::byte*> pointers) const;
  void point_into_host(int pile, std::byte* host, std::span<std::byte*> pointers) const;

 private:
  static constexpr int64_t kInHost = -1;

  void point(int pile, std::byte* base, std::span<std::byte*> pointers) const;

  const Piles& piles_;
  /// Of each region within its pile, and of each pile within the arena.
  c10::SmallVector<int64_t, 64> starts_;
  c10::SmallVector<int64_t, 8> bases_;
  int64_t arena_bytes_ = 0;
};

}  // namespace fusee::runtime
