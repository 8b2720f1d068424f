#include "schedule/transposes.h"

#include <algorithm>

#include "schedule/vectorise.h"

namespace fusee::schedule {
namespace {

constexpr int64_t kLineElements = 16;
/// The body is repeated for each column.
constexpr double kMaxTiledCost = 150;

std::optional<int> contiguous_loop_of_a_gather(const Group& group, int axis) {
  for (const Stage& stage : group.stages) {
    for (const Access& access : stage.accesses) {
      if (access.writes || access.address.stride(axis).value_or(0) <= loops::kMaxShuffledStride) continue;
      for (int k = 0; k < group.outer; ++k) {
        if (access.address.stride(k) == 1 && stage.axes[k].extent.is_constant() &&
            stage.axes[k].length() >= loops::kTileColumns)
          return k;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

bool has_ragged_tiles(const Group& group) {
  const std::optional<int> found = group.outer > 0 ? contiguous_loop_of_a_gather(group, group.outer - 1) : std::nullopt;
  return found && group.stages.front().axes[*found].length() % kLineElements != 0;
}

bool tile_transposes(Group& group, int& axis) {
  double cost = 0;
  for (const Stage& stage : group.stages) cost += stage.cost;
  const auto is_elementwise = [&](const Stage& stage) { return stage.rank() == group.outer; };
  if (cost > kMaxTiledCost || !std::ranges::all_of(group.stages, is_elementwise)) return false;
  const std::optional<int> found = contiguous_loop_of_a_gather(group, axis);
  if (!found) return false;

  const std::vector<Axis> old = group.stages.front().axes;
  const int64_t extent = old[*found].length();
  const int64_t block = extent >= kLineElements ? kLineElements : loops::kTileColumns;
  // The last block overlaps the one before, which a write in place cannot bear.
  if (extent % block != 0 && !can_repeat(members(group))) return false;

  std::vector<Axis> axes;
  const auto add_loop = [&](const sym::Expr& iterations) {
    axes.push_back({iterations});
    return sym::Expr::index(static_cast<int>(axes.size()) - 1, iterations);
  };
  sym::Exprs symbols(old.size());
  for (int k = 0; k < group.outer; ++k) {
    if (k == axis) continue;
    if (k != *found) {
      symbols[k] = add_loop(old[k].extent);
    } else if (extent > block) {
      symbols[k] = sym::min(add_loop((extent + block - 1) / block) * block, extent - block);
    }
  }
  const int vector = static_cast<int>(axes.size());
  symbols[axis] = add_loop(old[axis].extent);
  symbols[*found] = symbols[*found] + add_loop(block / loops::kTileColumns) * loops::kTileColumns;
  symbols[*found] = symbols[*found] + add_loop(loops::kTileColumns);

  for (Stage& stage : group.stages) stage.reindex(axes, symbols);
  group.outer = static_cast<int>(axes.size());
  axis = vector;
  return true;
}

}  // namespace fusee::schedule
