#include "schedule/takeovers.h"

#include <ranges>

#include "graph/lifetimes.h"
#include "schedule/in_place.h"

namespace fusee::schedule {
namespace {

using graph::ValueId;

ValueId renamed(const std::map<ValueId, ValueId>& names, ValueId buffer) {
  const auto found = names.find(buffer);
  return found == names.end() ? buffer : found->second;
}

bool makes_whole_buffer(const graph::Graph& graph, const Stage& stage) {
  return stage.action == Stage::Action::Store && !overwrites_base(*stage.node) &&
         stage.size() == graph.type(stage.target).span();
}

/// The group with the result of stage `index` in the buffer `operand`, if that overwrites no element too soon.
std::optional<Group> with_result_in(Group group, size_t index, ValueId operand) {
  const ValueId result = group.stages[index].target;
  for (size_t other = 0; other < group.stages.size(); ++other) {
    for (Access& access : group.stages[other].accesses) {
      if (access.buffer != operand) continue;
      if (access.writes || other > index) return std::nullopt;
      access.buffer = result;
    }
  }
  if (group.stages[index].overtakes_itself() || !keeps_rows_apart(group, {result})) return std::nullopt;
  return group;
}

}  // namespace

bool Takeovers::can_take(ValueId result, ValueId operand) const {
  const graph::Node* definition = graph_.definition(operand);
  if (operand == result || kept_.contains(operand) || definition == nullptr || definition->kind == graph::Kind::Literal)
    return false;
  const graph::Type& type = graph_.type(renamed(last_, result));
  return definition->kind == graph::Kind::Call ? type == graph_.type(operand)
                                               : graph::bytes_of(type) == graph::bytes_of(graph_.type(operand));
}

void Takeovers::choose(Group& group, c10::function_ref<bool(ValueId)> is_private) {
  std::set<ValueId> touched;
  for (size_t index = 0; index < group.stages.size(); ++index) {
    const Stage& stage = group.stages[index];
    const ValueId result = stage.target;
    for (const Access& access : stage.accesses) touched.insert(access.buffer);
    if (!makes_whole_buffer(graph_, stage) || is_private(result) || !graph::is_large(graph_.type(result))) continue;
    for (const ValueId operand : touched | std::views::reverse) {
      std::optional<Group> changed = can_take(result, operand) ? with_result_in(group, index, operand) : std::nullopt;
      if (!changed) continue;
      const ValueId last = last_[operand] = renamed(last_, result);
      if (graph_.definition(operand)->kind == graph::Kind::Call) first_[last] = operand;
      kept_.insert(operand);
      group = std::move(*changed);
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
