#include "schedule/partition.h"

#include <algorithm>
#include <ranges>

namespace fusee::schedule {
namespace {

constexpr int64_t kMinStraight = 8;
constexpr size_t kMaxPieces = 3;

std::optional<int64_t> stride_within(const sym::Expr& address, int loop, int64_t start, int64_t extent) {
  const sym::Expr narrowed = start + sym::Expr::index(loop, extent);
  return address.substitute([&](int id) { return id == loop ? std::optional(narrowed) : std::nullopt; }).stride(loop);
}

/// How far from `start` all addresses are straight, up to `most`.
int64_t straight_extent(const sym::Exprs& addresses, int loop, int64_t start, int64_t most) {
  const auto is_straight = [&](int64_t extent) {
    return std::ranges::all_of(
        addresses, [&](const sym::Expr& address) { return stride_within(address, loop, start, extent).has_value(); });
  };
  if (most < kMinStraight || !is_straight(kMinStraight)) return 0;
  int64_t straight = kMinStraight;
  while (straight < most) {
    const int64_t middle = (straight + most + 1) / 2;
    is_straight(middle) ? straight = middle : most = middle - 1;
  }
  return straight;
}

}  // namespace

std::vector<Piece> partition(std::span<const Stage* const> stages, int loop) {
  if (!stages.front()->axes[loop].extent.is_constant()) return {};
  const int64_t extent = stages.front()->axes[loop].length();
  sym::Exprs bent;
  for (const Stage* stage : stages) {
    for (const Access& access : stage->accesses) {
      if (!access.address.stride(loop) && usual_stride(access.address, loop, extent)) bent.push_back(access.address);
    }
  }
  std::vector<Piece> pieces;
  for (int64_t start = 0; !bent.empty() && start < extent; start = pieces.back().start + pieces.back().extent) {
    if (const int64_t straight = straight_extent(bent, loop, start, extent - start)) {
      pieces.push_back({start, straight, true});
    } else if (pieces.empty() || pieces.back().is_straight) {
      pieces.push_back({start, 1, false});
    } else if (++pieces.back().extent > 2 * kMinStraight) {
      return {};
    }
    if (pieces.size() > kMaxPieces) return {};
  }
  return pieces;
}

std::optional<int64_t> usual_stride(const sym::Expr& address, int loop, const sym::Expr& extent) {
  const std::optional<int64_t> stride = address.stride(loop);
  if (stride || !extent.is_constant() || extent.value() < 4 * kMinStraight) return stride;
  return stride_within(address, loop, extent.value() / 4, extent.value() / 4);
}

}  // namespace fusee::schedule
