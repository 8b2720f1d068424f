#include "schedule/takeovers.h"

#include <algorithm>
#include <ranges>

#include "graph/lifetimes.h"
#include "schedule/in_place.h"
#include "schedule/transposes.h"

namespace fusee::schedule {
namespace {

using graph::ValueId;

/// Less is not worth the masked copy of the loop that writing in place may take.
constexpr int64_t kLeastTakeover = 1024;

ValueId renamed(const std::map<ValueId, ValueId>& names, ValueId buffer) {
  const auto found = names.find(buffer);
  return found == names.end() ? buffer : found->second;
}

bool makes_whole_buffer(const graph::Graph& graph, const Stage& stage) {
  return stage.action == Stage::Action::Store && !overwrites_base(*stage.node) &&
         stage.size() == graph.type(stage.target).span() &&
         graph::bytes_of(graph.type(stage.target)).estimate() >= kLeastTakeover;
}

}  // namespace

bool Takeovers::can_take(ValueId result, ValueId operand) const {
  const graph::Node* definition = graph_.definition(operand);
  if (kept_.contains(operand) || definition == nullptr || definition->kind == graph::Kind::Literal) return false;
  const graph::Type& type = graph_.type(renamed(last_, result));
  return definition->kind == graph::Kind::Call ? type == graph_.type(operand)
                                               : graph::bytes_of(type) == graph::bytes_of(graph_.type(operand));
}

bool Takeovers::try_to_take(Timeline::Entry& entry, size_t index, ValueId operand) const {
  std::vector<Stage> stages(entry.stages().begin(), entry.stages().end());
  const ValueId result = stages[index].target;
  for (size_t other = 0; other < stages.size(); ++other) {
    for (Access& access : stages[other].accesses) {
      if (access.buffer != operand) continue;
      if (other > index) return false;
      access.buffer = result;
    }
  }
  if (stages[index].overtakes_itself()) return false;
  if (auto* group = std::get_if<Group>(&entry.work)) {
    std::swap(group->stages, stages);
    if (keeps_rows_apart(*group, {result}) && !has_ragged_tiles(*group)) return true;
    std::swap(group->stages, stages);
    return false;
  }
  FusedProduct product(storage_, *graph_.definition(std::get<FusedProduct>(entry.work).result()));
  if (product.operands().contains(operand) ||
      !std::ranges::all_of(stages, [&](const Stage& stage) { return product.absorb(stage); }))
    return false;
  entry.work = std::move(product);
  entry.epilogue = std::move(stages);
  return true;
}

void Takeovers::choose(Timeline::Entry& entry, c10::function_ref<bool(ValueId)> is_private) {
  for (size_t index = 0; index < entry.stages().size(); ++index) {
    const ValueId result = entry.stages()[index].target;
    if (!makes_whole_buffer(graph_, entry.stages()[index]) || is_private(result)) continue;
    for (const auto& [operand, is_written] : entry.touches.buffers | std::views::reverse) {
      if (is_written || !can_take(result, operand) || !try_to_take(entry, index, operand)) continue;
      const ValueId last = last_[operand] = renamed(last_, result);
      if (graph_.definition(operand)->kind == graph::Kind::Call) first_[last] = operand;
      kept_.insert(operand);
      break;
    }
  }
}

void Takeovers::pass(const Step& step) {
  for (const ValueId buffer : buffers_of(step)) kept_.insert(buffer);
}

void Takeovers::rename(Schedule& schedule) const {
  const auto name_of = [&](ValueId buffer) { return renamed(first_, renamed(last_, buffer)); };
  for (ValueId& output : schedule.outputs) output = name_of(output);
  for (Step& step : schedule.steps) rename_buffers(step, name_of);
}

}  // namespace fusee::schedule
