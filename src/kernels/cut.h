// One dimension of a kernel's result, cut into tiles and blocks.
//
// A tile that would reach past the edge is moved back to overlap its neighbour, so that one body serves all. Where that
// cannot be done, its spare rows repeat the last one, and its spare lanes are off.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <ranges>
#include <utility>

#include "sym/expr.h"

namespace fusee::kernels {

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t power_of_two_from(int64_t n) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(n))); }

/// The digits of a task's number, the fastest last: one for each of the extents.
inline sym::Exprs decode_task(sym::Expr task, sym::Exprs extents) {
  for (sym::Expr& extent : std::views::reverse(extents))
    extent = sym::mod(std::exchange(task, sym::floor_div(task, extent)), extent);
  return extents;
}

struct Cut {
  /// A size that varies may grow, and narrow tiles would then cost more than wide ones waste now.
  static constexpr int64_t kLeastPlanned = 64;

  explicit Cut(sym::Expr from)
      : size(std::move(from)), planned(size.is_constant() ? size.value() : std::max(size.estimate(), kLeastPlanned)) {}

  sym::Expr size;
  int64_t planned;
  int64_t largest = std::min<int64_t>(size.bounds().hi, INT32_MAX);
  int64_t tile = 1;
  /// At most: the blocks are made as even as can be.
  int64_t tiles_per_block = 1;
  bool may_overlap = true;

  int64_t planned_tiles() const { return divide_up(planned, tile); }
  int64_t planned_blocks() const { return divide_up(planned_tiles(), tiles_per_block); }
  /// Makes the blocks small enough for there to be this many, if there are as many tiles.
  void cut_into(int64_t count) { tiles_per_block = std::min(tiles_per_block, divide_up(planned_tiles(), count)); }
  void limit_block(int64_t tiles) { tiles_per_block = std::min(tiles, divide_up(largest, tile)); }
  /// Rows are shared evenly among the tiles, so that the last overlaps little.
  void limit_tile(int64_t most) { tile = size.is_constant() ? divide_up(planned, divide_up(planned, most)) : most; }

  sym::Expr tiles() const { return sym::ceil_div(size, tile); }
  sym::Expr blocks() const { return sym::ceil_div(tiles(), tiles_per_block); }
  sym::Expr first_tile(const sym::Expr& block) const { return block * usual_tiles(); }
  sym::Expr tiles_in(const sym::Expr& block) const { return sym::min(usual_tiles(), tiles() - first_tile(block)); }

  sym::Expr start_of(const sym::Expr& index) const {
    return overlaps() ? sym::min(index * tile, size - tile) : index * tile;
  }
  /// How much of the tile that starts there is within the result.
  sym::Expr width_from(const sym::Expr& start) const { return is_whole() ? tile : sym::min(tile, size - start); }
  sym::Expr at(const sym::Expr& start, const sym::Expr& i) const {
    return is_whole() || i == 0 ? start + i : sym::min(start + i, size - 1);
  }

 private:
  bool overlaps() const { return may_overlap && size.bounds().lo >= tile; }
  bool is_whole() const { return overlaps() || sym::mod(size, tile) == 0; }
  sym::Expr usual_tiles() const { return tiles_per_block == 1 ? 1 : sym::ceil_div(tiles(), blocks()); }
};

}  // namespace fusee::kernels
