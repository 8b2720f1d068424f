// Cuts a loop where its addresses bend. A roll, or a padding that reflects or repeats, is a plain run of memory but for
// a few places; between those it needs no gather.
#pragma once

#include "schedule/stage.h"

namespace fusee::schedule {

struct Piece {
  int64_t start = 0;
  int64_t extent = 0;
  /// Whether every address has a constant stride within it.
  bool is_straight = false;
};

/// A few pieces that cover the loop, most of it straight. None if it needs no cut, or too many.
std::vector<Piece> partition(std::span<const Stage* const> stages, int loop);

/// The stride that `address` has along most of the loop, judged from one stretch of it.
std::optional<int64_t> usual_stride(const sym::Expr& address, int loop, const sym::Expr& extent);

}  // namespace fusee::schedule
