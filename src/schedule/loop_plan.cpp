#include "schedule/loop_plan.h"

#include <algorithm>
#include <ranges>

#include "kernels/cut.h"
#include "schedule/partition.h"
#include "schedule/transposes.h"
#include "schedule/vectorise.h"

namespace fusee::schedule {
namespace {

using Stages = std::span<const Stage* const>;

constexpr int64_t kMaxUnroll = 16;
constexpr int kMinHoistedLoads = 9;
constexpr double kMaxUnrolledCost = 800;
/// With this many tasks for each thread, it hardly matters that they do not divide evenly.
constexpr int64_t kTasksPerThread = 16;

void merge_loops(Group& group) {
  for (int k = group.outer - 2; k >= 0; --k) {
    if (!group.can_merge(k)) continue;
    for (Stage& stage : group.stages) stage.merge(k);
    --group.outer;
  }
  for (Stage& stage : group.stages) {
    for (int k = stage.rank() - 2; k >= group.outer; --k) {
      if (stage.can_merge(k)) stage.merge(k);
    }
  }
}

/// Whether an iteration of `later` needs nothing of `earlier` but its same iteration.
bool can_share_loops(const Stage& earlier, const Stage& later, int outer) {
  const auto inner = [&](const Stage& stage) { return std::span(stage.axes).subspan(outer); };
  if (!std::ranges::equal(inner(earlier), inner(later), {}, &Axis::extent, &Axis::extent)) return false;
  if (earlier.action == Stage::Action::Scatter || later.action == Stage::Action::Scatter) return false;
  if (earlier.action == Stage::Action::Reduce) {
    const graph::ValueId total = earlier.accesses.back().buffer;
    if (std::ranges::find(later.accesses, total, &Access::buffer) != later.accesses.end()) return false;
    if (later.action == Stage::Action::Reduce && earlier.axes != later.axes) return false;
  }
  return std::ranges::all_of(earlier.accesses, [&](const Access& a) {
    return std::ranges::all_of(later.accesses, [&](const Access& b) {
      if (a.buffer != b.buffer || (!a.writes && !b.writes)) return true;
      return a.address == b.address && a.dtype == b.dtype && !a.indirection && !b.indirection;
    });
  });
}

std::vector<Phase> form_phases(const Group& group) {
  std::vector<Phase> phases;
  for (int index = 0; std::cmp_less(index, group.stages.size()); ++index) {
    const Stage& stage = group.stages[index];
    Phase* chosen = nullptr;
    for (Phase& phase : std::views::reverse(phases)) {
      const auto shares = [&](int member) { return can_share_loops(group.stages[member], stage, group.outer); };
      if (std::ranges::all_of(phase.stages, shares)) chosen = &phase;
      if (std::ranges::any_of(phase.stages, [&](int member) { return conflict(group.stages[member], stage); })) break;
    }
    (chosen != nullptr ? *chosen : phases.emplace_back()).stages.push_back(index);
  }
  return phases;
}

double body_cost(Stages stages, int axis, const loops::Target& target) {
  double cost = 0;
  for (const Stage* stage : stages) cost += step_cost(*stage, axis, native_lanes(stages, target));
  return cost;
}

/// The stage that tells which loops are serial.
const Stage& leader(Stages stages) {
  const auto found =
      std::ranges::find_if(stages, [](const Stage* stage) { return stage->parallel_rank() < stage->rank(); });
  return found == stages.end() ? *stages.front() : **found;
}

/// A light body that waits on its last iteration gets several registers' worth of lanes, to hide that latency.
int lanes_for(Stages stages, int axis, int64_t min_steps, const loops::Target& target) {
  const Stage& stage = leader(stages);
  const sym::Expr& extent = stage.axes[axis].extent;
  const int64_t length = stage.axes[axis].length();
  int lanes = native_lanes(stages, target);
  if (const int64_t most = extent.bounds().hi; most < lanes) return static_cast<int>(kernels::power_of_two_from(most));
  const bool has_chain =
      stage.action == Stage::Action::Reduce || (stage.action == Stage::Action::Scatter && !stage.axes[axis].serial);
  for (double cost = body_cost(stages, axis, target), factor = 2; has_chain && factor <= 4 && cost * factor <= 64;
       factor *= 2) {
    const int64_t wider = 2 * static_cast<int64_t>(lanes);
    if (length < wider * min_steps || (sym::mod(extent, wider) != 0 && length < 8 * wider)) break;
    lanes *= 2;
  }
  return lanes;
}

loops::Loop vector_loop(Stages stages, int axis, int64_t min_steps, const loops::Target& target) {
  const Axis& along = leader(stages).axes[axis];
  const int lanes = lanes_for(stages, axis, min_steps, target);
  const bool repeatable = !along.serial && can_repeat(stages);
  return {
      .extent = along.extent,
      .lanes = lanes,
      .tail = repeatable && along.extent.bounds().lo >= lanes ? loops::Loop::Tail::Shifted : loops::Loop::Tail::Masked};
}

std::vector<PlannedLoop> plain_loops(const Stage& stage, int begin, int end) {
  std::vector<PlannedLoop> plan;
  for (int k = begin; k < end; ++k) {
    plan.push_back({.axes = {k}, .loop = {.extent = stage.axes[k].extent}, .serial = stage.axes[k].serial});
  }
  return plan;
}

bool have_at_most(std::span<const PlannedLoop> plan, int64_t iterations) {
  for (const PlannedLoop& planned : plan) {
    if (!planned.loop.extent.is_constant()) return false;
    iterations /= planned.loop.extent.value();
  }
  return iterations > 0;
}

/// Unrolls all of these loops or none, and gives the number of copies of the body.
int64_t unroll_if_short(std::span<PlannedLoop> plan, double cost) {
  if (!have_at_most(plan, std::min(kMaxUnroll, static_cast<int64_t>(kMaxUnrolledCost / std::max(cost, 1.0))))) return 1;
  int64_t copies = 1;
  for (PlannedLoop& planned : plan) {
    planned.unrolled = true;
    copies *= planned.loop.extent.value();
  }
  return copies;
}

/// Makes loop `at` the vector loop. Short loops after it stay inside, unrolled; long ones of its kind move outside.
int64_t vectorise(std::vector<PlannedLoop>& plan, std::ptrdiff_t at, loops::Loop loop, double cost) {
  auto vector = plan.begin() + at;
  vector->loop = std::move(loop);
  const auto alike_end =
      std::find_if(vector, plan.end(), [&](const PlannedLoop& other) { return other.serial != vector->serial; });
  if (!have_at_most({vector + 1, alike_end}, loops::kMaxShuffledStride))
    vector = std::rotate(vector, vector + 1, alike_end);
  return unroll_if_short({vector + 1, plan.end()}, cost);
}

/// Swaps the innermost loop, a vector loop, with the one around it if that hoists many loads: a stencil's weights.
void hoist_weights(std::vector<PlannedLoop>& plan, Stages stages) {
  if (plan.size() < 2 || plan.back().loop.lanes == 1 || plan.back().serial) return;
  const int lanes = plan.back().axes.front();
  const int around = plan.end()[-2].axes.front();
  const auto is_weight = [&](const Access& access) {
    return !access.indirection && access.address.depends_on(lanes) && !access.address.depends_on(around);
  };
  const auto has_weights = [&](const Stage* stage) {
    return stage->rank() == lanes + 1 && std::ranges::count_if(stage->accesses, is_weight) >= kMinHoistedLoads;
  };
  if (std::ranges::any_of(stages, has_weights)) std::swap(plan.end()[-2], plan.back());
}

/// Straight pieces keep the lanes; the few iterations between them run one by one.
void cut_at_bends(std::vector<PlannedLoop>& plan, Stages stages) {
  for (PlannedLoop& planned : plan) {
    if (planned.loop.lanes == 1 || planned.serial || planned.loop.threaded) continue;
    for (const Piece& piece : partition(stages, planned.axes.front())) {
      loops::Loop loop = planned.loop;
      loop.extent = piece.extent;
      if (!piece.is_straight) loop.lanes = 1;
      if (piece.extent < loop.lanes) loop.tail = loops::Loop::Tail::Masked;
      planned.pieces.emplace_back(piece.start, std::move(loop));
    }
  }
}

/// Splits a long vector loop under few rows, so that threads have tasks to share.
void split_for_threads(Group& group, int& axis, const loops::Target& target) {
  constexpr int64_t kMinBlock = 1024;
  const Stage& stage = group.stages.front();
  const int64_t rows = stage.iterations(0, axis);
  const int64_t length = stage.axes[axis].length();
  int64_t block = length;
  if (axis == 0 || !stage.axes[axis].extent.is_constant()) return;
  while (rows * (length / block) < kTasksPerThread * target.threads && block % 2 == 0 && block > kMinBlock) block /= 2;
  if (block < length) group.split(axis++, block);
}

/// The outermost loops become one, whose steps are the tasks.
void add_threads(std::vector<PlannedLoop>& plan, const loops::Target& target) {
  const auto is_plain = [](const PlannedLoop& planned) { return planned.loop.lanes == 1 && !planned.unrolled; };
  const int64_t wanted = kTasksPerThread * target.threads;
  while (plan.size() > 1 && is_plain(plan[0]) && is_plain(plan[1]) && plan[0].loop.extent.bounds().lo < wanted) {
    plan[0].axes.push_back(plan[1].axes[0]);
    plan[0].loop.extent = plan[0].loop.extent * plan[1].loop.extent;
    plan.erase(plan.begin() + 1);
  }
  const int64_t tasks = plan[0].loop.extent.estimate();
  const bool is_uneven = tasks <= loops::kMaxShuffledStride && tasks % target.threads != 0;
  if (plan.size() > 1 && is_uneven && plan[1].loop.extent.estimate() / plan[1].loop.lanes > tasks)
    std::swap(plan[0], plan[1]);
  plan[0].loop.threaded = true;
}

}  // namespace

LoopPlan plan_loops(Group group, const loops::Target& target) {
  merge_loops(group);
  auto [axis, cost] = choose_vector_loop(group, target);
  const sym::Expr work =
      std::ranges::max_element(group.stages, {}, [](const Stage& stage) { return stage.size().estimate(); })->size();
  // Where the work varies, each run decides whether to wake the threads.
  const bool threaded = group.outer > 0 && (cost >= 2 * loops::kMinCostPerThread || !work.is_constant());
  const bool transposes = axis != kNoLoop && tile_transposes(group, axis);
  if (threaded && axis != kNoLoop && !transposes) split_for_threads(group, axis, target);

  const std::vector<const Stage*> all = members(group);
  std::vector<PlannedLoop> outer = plain_loops(group.stages.front(), 0, group.outer);
  int64_t copies = 1;
  if (transposes) {
    outer[axis].loop = vector_loop(all, axis, 1, target);
    outer.back().unrolled = true;
    copies = loops::kTileColumns;
  } else if (axis != kNoLoop) {
    const int64_t min_steps = threaded && axis == 0 ? target.threads : 1;
    copies = vectorise(outer, axis, vector_loop(all, axis, min_steps, target), body_cost(all, axis, target));
    hoist_weights(outer, all);
  }
  if (threaded) add_threads(outer, target);
  cut_at_bends(outer, all);

  std::vector<Phase> phases = form_phases(group);
  for (Phase& phase : phases) {
    std::vector<const Stage*> stages;
    stages.reserve(phase.stages.size());
    for (const int index : phase.stages) stages.push_back(all[index]);
    phase.loops = plain_loops(leader(stages), group.outer, stages.front()->rank());
    const int inner = axis == kNoLoop ? choose_inner_vector_loop(stages, group.outer, target).loop : kNoLoop;
    const double body = static_cast<double>(copies) * body_cost(stages, std::max(axis, inner), target);
    if (inner == kNoLoop) {
      unroll_if_short(phase.loops, body);
    } else {
      vectorise(phase.loops, inner - group.outer, vector_loop(stages, inner, 1, target), body);
      hoist_weights(phase.loops, stages);
      cut_at_bends(phase.loops, stages);
    }
  }
  return {std::move(group), std::move(outer), std::move(phases), axis != kNoLoop, cost, work};
}

}  // namespace fusee::schedule
