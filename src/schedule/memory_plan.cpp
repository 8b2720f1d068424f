#include "schedule/memory_plan.h"

#include <algorithm>

namespace fusee::schedule {
namespace {

using graph::ValueId;
using Origin = Allocation::Origin;

constexpr int64_t kCacheLine = 64;

/// Hands out the smallest gap that fits, and grows at the end when none does.
class ArenaSpace {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      const bool ends_in_gap = !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_;
      best = ends_in_gap ? std::prev(gaps_.end()) : gaps_.emplace(size_, 0).first;
      size_ = best->first + bytes;
    }
    const auto [offset, room] = *best;
    gaps_.erase(best);
    if (room > bytes) gaps_.emplace(offset + bytes, room - bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (const auto after = gaps_.extract(offset + bytes)) bytes += after.mapped();
    const auto next = gaps_.lower_bound(offset);
    if (next != gaps_.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
      std::prev(next)->second += bytes;
    } else {
      gaps_.emplace(offset, bytes);
    }
  }

 private:
  std::map<int64_t, int64_t> gaps_;
  int64_t size_ = 0;
};

Origin origin_of(const graph::Graph& graph, ValueId buffer) {
  const graph::Node* node = graph.definition(buffer);
  if (node == nullptr) return Origin::Input;
  if (node->kind == graph::Kind::Literal) return Origin::Literal;
  if (node->kind == graph::Kind::Call) return Origin::Result;
  return graph.type(buffer).device.is_cpu() ? Origin::Arena : Origin::Fresh;
}

int64_t bytes_of(const graph::Type& type) {
  const int64_t bytes = type.span().value() * static_cast<int64_t>(c10::elementSize(type.dtype));
  return (std::max<int64_t>(bytes, 1) + kCacheLine - 1) / kCacheLine * kCacheLine;
}

}  // namespace

MemoryPlan plan_memory(const Schedule& schedule) {
  const graph::Graph& graph = *schedule.graph;
  const auto steps = static_cast<int>(schedule.steps.size());
  MemoryPlan plan;
  const auto touch = [&](ValueId buffer, int step, bool escapes) {
    Allocation& allocation = plan.buffers.try_emplace(buffer, Allocation{origin_of(graph, buffer), step}).first->second;
    allocation.last_step = step;
    if (escapes && allocation.origin == Origin::Arena) allocation.origin = Origin::Fresh;
  };
  for (int step = 0; step < steps; ++step) {
    const auto* call = std::get_if<CallStep>(&schedule.steps[step]);
    const bool is_foreign = call != nullptr && call->node->call->op.operator_name().getNamespace() != "aten";
    for (const ValueId buffer : buffers_of(schedule.steps[step])) touch(buffer, step, is_foreign);
  }
  for (const ValueId output : schedule.outputs) touch(output, steps, /*escapes=*/true);

  std::vector<std::vector<Allocation*>> born(steps);
  std::vector<std::vector<Allocation*>> dying(steps);
  for (auto& [buffer, allocation] : plan.buffers) {
    if (allocation.origin != Origin::Arena) continue;
    allocation.bytes = bytes_of(graph.type(buffer));
    born[allocation.first_step].push_back(&allocation);
    dying[allocation.last_step].push_back(&allocation);
  }
  ArenaSpace space;
  for (int step = 0; step < steps; ++step) {
    for (Allocation* allocation : born[step]) allocation->offset = space.take(allocation->bytes);
    for (const Allocation* allocation : dying[step]) space.give_back(allocation->offset, allocation->bytes);
  }
  plan.arena_bytes = space.size();
  return plan;
}

}  // namespace fusee::schedule
