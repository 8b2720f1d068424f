// Packs buffers into one stretch of memory, so that those that are alive at the same time do not overlap.
//
// They are packed at their estimated sizes. What is kept of that is only which lies above which, and that holds at any
// sizes: see runtime/piles.h.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "graph/graph.h"
#include "schedule/occupancy.h"

namespace fusee::schedule {

/// A buffer, from the first step that touches it to the last.
struct Tenant {
  graph::ValueId buffer = graph::kNone;
  sym::Expr bytes;
  int first_step = 0;
  int last_step = 0;
};

struct Region {
  Tenant tenant;
  /// It starts no lower than this, and above the ends of its supports, which are earlier regions of its pile.
  int64_t floor = 0;
  std::vector<int> supports;
};

class Pile {
 public:
  explicit Pile(int step_count, int64_t room = std::numeric_limits<int64_t>::max())
      : room_(room), occupancy_(step_count) {}

  /// Puts it in the smallest gap that fits, or else on top. False if there is no room. It packs best if the largest
  /// come first. `tenant` must outlive the pile.
  bool add(const Tenant& tenant);

  int64_t height() const { return height_; }
  /// From the bottom up. With constant sizes none has a support.
  std::vector<Region> regions() const;

 private:
  struct Placed {
    const Tenant* tenant;
    int64_t start;
  };

  int64_t room_;
  int64_t height_ = 0;
  Occupancy occupancy_;
  std::vector<Placed> placed_;
};

}  // namespace fusee::schedule
