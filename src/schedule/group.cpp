#include "schedule/group.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>

#include "schedule/vectorise.h"

namespace fusee::schedule {
namespace {

using graph::ValueId;

/// These keep the time to compile one kernel, and to choose it, bounded.
constexpr size_t kMaxStages = 24;
constexpr double kMaxBodyCost = 1500;
constexpr size_t kMaxAccesses = 400;
/// In vector instructions: a launch, and a trip of one element through memory.
constexpr double kLaunchCost = 60;
constexpr double kTrafficCost = 0.3;
/// A stage that costs a little to fuse is often the bridge to a next one that gains much: a row's scale, say.
constexpr double kWorthRisking = 1.25;
/// Short rows keep more in registers and in the first cache, which the costs do not show.
constexpr double kWorthLongerRows = 1.3;
/// Elements of a row that outgrows the second cache are fetched again anyway.
constexpr int64_t kMaxCachedRow = 1 << 17;

bool touches(const Stage& stage, ValueId buffer, bool by_writing) {
  return std::ranges::any_of(
      stage.accesses, [&](const Access& access) { return access.buffer == buffer && (access.writes || !by_writing); });
}

bool touches(const Group& group, ValueId buffer, bool by_writing) {
  return std::ranges::any_of(group.stages, [&](const Stage& stage) { return touches(stage, buffer, by_writing); });
}

/// One that divides both. It is the greatest, if they are constant.
sym::Expr common_factor(const sym::Expr& a, const sym::Expr& b) {
  if (sym::exact_quotient(a, b)) return b;
  return sym::exact_quotient(b, a) ? a : std::gcd(sym::content(a), sym::content(b));
}

/// Splits the shared loops and those of `stage` until they agree as far in as they can, and shares that many.
void align(Group& group, Stage& stage) {
  int k = 0;
  for (; k < group.outer && k < stage.parallel_rank(); ++k) {
    const sym::Expr ours = group.stages.front().axes[k].extent;
    const sym::Expr theirs = stage.axes[k].extent;
    const sym::Expr common = common_factor(ours, theirs);
    if (common == 1) break;
    if (ours != common) group.split(k, sym::divide(ours, common).quotient);
    if (theirs != common) stage.split(k, sym::divide(theirs, common).quotient);
  }
  group.outer = k;
}

std::optional<RowFootprint> footprint_of(const sym::Expr& address, std::span<const Axis> shared) {
  RowFootprint footprint;
  for (int k = 0; k < std::ssize(shared); ++k) {
    const std::optional<sym::Expr> step = address.slope(k);
    if (!step) return std::nullopt;
    footprint.start = footprint.start + sym::Expr::index(k, shared[k].extent) * *step;
    footprint.steps.push_back(*step);
  }
  const std::optional<sym::Range> range = sym::range_of(address - footprint.start);
  if (!range) return std::nullopt;
  footprint.range = *range;
  return footprint;
}

bool rows_are_disjoint(const Group& group, const RowFootprint& footprint) {
  std::vector<int> loops(group.outer);
  std::iota(loops.begin(), loops.end(), 0);
  std::ranges::sort(loops, {}, [&](int k) { return footprint.steps[k].estimate(); });
  sym::Expr span = footprint.range.size();
  for (const int k : loops) {
    if (!sym::is_at_most(span, footprint.steps[k])) return false;
    span = span + footprint.steps[k] * (group.stages.front().axes[k].extent - 1);
  }
  return true;
}

/// The elements that the last stage finds in the cache, because an earlier one touched them in the same row.
double elements_reused(const Group& group, const std::set<ValueId>& shared) {
  double elements = 0;
  for (const ValueId buffer : shared) {
    const std::optional<RowFootprint> footprint = row_footprint(group, buffer);
    if (!footprint || std::ranges::count(footprint->steps, 0) > 0) continue;
    const Stage& stage = group.stages.back();
    const int64_t per_row = std::min(footprint->range.size().estimate(), stage.iterations(group.outer, stage.rank()));
    if (per_row <= kMaxCachedRow) elements += static_cast<double>(group.rows() * per_row);
  }
  return elements;
}

bool has_room(const Group& group, const Stage& stage) {
  double cost = stage.cost;
  size_t accesses = stage.accesses.size();
  for (const Stage& member : group.stages) {
    cost += member.cost;
    accesses += member.accesses.size();
  }
  return group.stages.size() < kMaxStages && cost <= kMaxBodyCost && accesses <= kMaxAccesses;
}

double time_of(const Group& group, const loops::Target& target) {
  const double cost = choose_vector_loop(group, target).cost;
  const auto workers = static_cast<double>(std::min<int64_t>(group.rows(), target.threads));
  return kLaunchCost + cost / std::clamp(cost / loops::kMinCostPerThread, 1.0, workers);
}

}  // namespace

bool Group::can_merge(int k) const {
  return std::ranges::all_of(stages, [&](const Stage& stage) { return stage.can_merge(k); });
}

void Group::split(int k, const sym::Expr& inner) {
  for (Stage& stage : stages) stage.split(k, inner);
  ++outer;
}

std::optional<RowFootprint> row_footprint(const Group& group, ValueId buffer) {
  std::optional<RowFootprint> footprint;
  std::optional<scalar::DType> dtype;
  for (const Stage& stage : group.stages) {
    for (const Access& access : stage.accesses) {
      if (access.buffer != buffer) continue;
      if (dtype.value_or(access.dtype) != access.dtype) return std::nullopt;
      dtype = access.dtype;
      const std::optional<RowFootprint> own = footprint_of(access.address, std::span(stage.axes).first(group.outer));
      if (!own || (footprint && footprint->start != own->start)) return std::nullopt;
      const sym::Range before = footprint.value_or(*own).range;
      footprint = own;
      footprint->range = {sym::min(before.lo, own->range.lo), sym::max(before.hi, own->range.hi)};
    }
  }
  return footprint;
}

bool keeps_rows_apart(const Group& group, const std::set<ValueId>& buffers) {
  return group.outer == 0 || std::ranges::all_of(buffers, [&](ValueId buffer) {
           const std::optional<RowFootprint> footprint = row_footprint(group, buffer);
           return footprint && rows_are_disjoint(group, *footprint);
         });
}

bool conflict(const Stage& a, const Stage& b) {
  return std::ranges::any_of(a.accesses,
                             [&](const Access& access) { return touches(b, access.buffer, !access.writes); });
}

std::optional<Group> join(const Group& group, const Stage& stage, const loops::Target& target) {
  if (!has_room(group, stage)) return std::nullopt;

  std::set<ValueId> shared;
  std::set<ValueId> ordered;
  for (const Access& access : stage.accesses) {
    if (touches(group, access.buffer, /*by_writing=*/false)) shared.insert(access.buffer);
    if (touches(group, access.buffer, !access.writes)) ordered.insert(access.buffer);
  }
  const double apart = time_of(group, target) + time_of(Group(stage), target);
  // One number in common, as the updates of all parameters have, is no reason to give up threads or a shared kernel.
  const bool shares_elements = std::ranges::any_of(stage.accesses, [&](const Access& access) {
    return shared.contains(access.buffer) && !access.address.is_uniform();
  });
  if (!shares_elements && apart > loops::kMinCostPerThread) return std::nullopt;

  Group joined = group;
  Stage last = stage;
  align(joined, last);
  joined.stages.push_back(std::move(last));
  std::optional<int> best_outer;
  double best_time = std::numeric_limits<double>::infinity();
  for (; joined.outer >= 0; --joined.outer) {
    if (!keeps_rows_apart(joined, ordered)) continue;
    const double time = time_of(joined, target);
    const double saved = kTrafficCost * elements_reused(joined, shared) / target.threads;
    if (time < apart * (ordered.empty() ? 1 : kWorthRisking) + saved && time * kWorthLongerRows < best_time) {
      best_time = time;
      best_outer = joined.outer;
    }
  }
  if (!best_outer) return std::nullopt;
  joined.outer = *best_outer;
  return joined;
}

}  // namespace fusee::schedule
