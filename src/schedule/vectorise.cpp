#include "schedule/vectorise.h"

#include <algorithm>

#include "schedule/partition.h"

namespace fusee::schedule {
namespace {

/// In vector instructions: one lane of a gather or a scatter, and combining the lanes of an accumulator.
constexpr double kLaneCost = 2;
constexpr double kTotalCost = 12;

double access_cost(const Stage& stage, const Access& access, int loop, double lanes) {
  const std::optional<int64_t> stride = usual_stride(access.address, loop, stage.axes[loop].extent);
  if (!stride || (access.indirection && access.indirection->depends_on(loop))) return kLaneCost * lanes;
  if (*stride == 1 || (!access.writes && (*stride == 0 || *stride == -1))) return 1;
  const bool is_short = *stride > 1 && *stride <= loops::kMaxShuffledStride;
  const int rank = stage.action == Stage::Action::Reduce ? stage.parallel_rank() : stage.rank();
  const bool fills_gaps =
      !access.writes || (stage.action != Stage::Action::Scatter && *stride == stage.iterations(loop + 1, rank));
  return is_short && fills_gaps ? static_cast<double>(*stride + 1) : kLaneCost * lanes;
}

double scalar_cost(const Stage& stage) {
  return static_cast<double>(stage.iterations(0, stage.rank())) * step_cost(stage, kNoLoop, 1);
}

/// `run` is the extent that the loop has once it is merged with those around it.
double vector_cost(const Stage& stage, int loop, int64_t run, int lanes) {
  const bool is_reduction = stage.action == Stage::Action::Reduce;
  const double step = step_cost(stage, loop, std::min<int64_t>(run, lanes));
  const int64_t steps = stage.iterations(0, stage.rank()) / run * ((run + lanes - 1) / lanes);
  const int64_t totals = is_reduction && stage.axes[loop].serial ? stage.iterations(0, stage.parallel_rank()) : 0;
  return step * static_cast<double>(steps) + kTotalCost * static_cast<double>(totals);
}

/// A scatter keeps the order of its serial loops, so its lanes can run along the last one only.
bool can_vectorise(const Stage& stage, int loop) {
  return stage.action != Stage::Action::Scatter || !stage.axes[loop].serial ||
         std::ranges::none_of(std::span(stage.axes).subspan(loop + 1), &Axis::serial);
}

/// Replaces `best` by a loop from `begin` up to `end`, if one is cheaper.
void improve(VectorChoice& best, std::span<const Stage* const> stages, int begin, int end, int lanes) {
  const auto all = [&](auto predicate) { return std::ranges::all_of(stages, predicate); };
  int64_t run = 1;
  for (int loop = begin; loop < end; ++loop) {
    const bool continues = loop > begin && all([&](const Stage* stage) { return stage->can_merge(loop - 1); });
    run = (continues ? run : 1) * stages.front()->axes[loop].length();
    if (!all([&](const Stage* stage) { return can_vectorise(*stage, loop); })) continue;
    double cost = 0;
    for (const Stage* stage : stages) cost += vector_cost(*stage, loop, run, lanes);
    if (cost <= best.cost) best = {loop, cost};
  }
}

}  // namespace

double step_cost(const Stage& stage, int loop, int64_t lanes) {
  double cost = stage.cost;
  for (const Access& access : stage.accesses) {
    const bool accumulates = stage.action == Stage::Action::Reduce && access.writes;
    cost += accumulates || loop == kNoLoop ? 1 : access_cost(stage, access, loop, static_cast<double>(lanes));
  }
  return cost;
}

std::vector<const Stage*> members(const Group& group) {
  std::vector<const Stage*> stages;
  stages.reserve(group.stages.size());
  for (const Stage& stage : group.stages) stages.push_back(&stage);
  return stages;
}

int native_lanes(std::span<const Stage* const> stages, const loops::Target& target) {
  const bool has_doubles = std::ranges::any_of(stages, [](const Stage* stage) {
    return std::ranges::find(stage->accesses, scalar::DType::F64, &Access::dtype) != stage->accesses.end();
  });
  return target.vector_bytes / (has_doubles ? 8 : 4);
}

VectorChoice choose_inner_vector_loop(std::span<const Stage* const> stages, int outer, const loops::Target& target) {
  VectorChoice best;
  for (const Stage* stage : stages) best.cost += scalar_cost(*stage);
  improve(best, stages, outer, stages.front()->rank(), native_lanes(stages, target));
  return best;
}

VectorChoice choose_vector_loop(const Group& group, const loops::Target& target) {
  const std::vector<const Stage*> stages = members(group);
  VectorChoice best;
  for (const Stage* const& stage : stages) best.cost += choose_inner_vector_loop({&stage, 1}, group.outer, target).cost;
  improve(best, stages, 0, group.outer, native_lanes(stages, target));
  return best;
}

}  // namespace fusee::schedule
