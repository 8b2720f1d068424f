#include "schedule/memory_plan.h"
#include "schedule/siblings.h"
#include "sym/scope.h"

#include <algorithm>
#include <tuple>

namespace fusee::schedule {
namespace {

using graph::ValueId;
using Origin = Allocation::Origin;

sym::Expr whole_lines(const sym::Expr& bytes) { return sym::ceil_div(bytes, loops::kCacheLine) * loops::kCacheLine; }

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

/// For sizes that vary, and so cannot be packed side by side in advance: each room holds one buffer at a time.
class Rooms {
 public:
  /// The smallest free room that is large enough, or else the largest, which grows.
  void take(Allocation& allocation) {
    const auto misfit = [&](const Room& room) {
      const int64_t spare = room.bytes.estimate() - allocation.bytes.estimate();
      return std::tuple(room.is_taken, spare < 0, std::abs(spare));
    };
    auto room = std::ranges::min_element(rooms_, {}, misfit);
    if (room == rooms_.end() || room->is_taken) room = rooms_.emplace(rooms_.end());
    if (std::ranges::count(room->guests, allocation.bytes, &Allocation::bytes) == 0)
      room->bytes = sym::max(room->bytes, allocation.bytes);
    room->guests.push_back(&allocation);
    room->is_taken = true;
  }

  void give_back(const Allocation& allocation) {
    std::ranges::find(rooms_, &allocation, [](const Room& room) { return room.guests.back(); })->is_taken = false;
  }

  /// Sets the offsets, from `start` on, and gives their end.
  sym::Expr lay_out(sym::Expr start) {
    for (const Room& room : rooms_) {
      for (Allocation* guest : room.guests) guest->offset = start;
      start = start + whole_lines(room.bytes);
    }
    return start;
  }

 private:
  struct Room {
    sym::Expr bytes;
    std::vector<Allocation*> guests;
    bool is_taken = false;
  };

  std::vector<Room> rooms_;
};

Origin origin_of(const graph::Graph& graph, ValueId buffer) {
  const graph::Node* node = graph.definition(buffer);
  if (node == nullptr) return Origin::Input;
  if (node->kind == graph::Kind::Literal) return Origin::Literal;
  if (node->kind == graph::Kind::Call) return Origin::Result;
  const graph::Type& type = graph.type(buffer);
  const bool is_known_at_entry = !graph.scope || graph.scope->stage_of(type.span()) == 0;
  return type.device.is_cpu() && is_known_at_entry ? Origin::Arena : Origin::Fresh;
}

sym::Expr bytes_of(const graph::Type& type) {
  const sym::Expr bytes = type.span() * static_cast<int64_t>(c10::elementSize(type.dtype));
  return bytes.is_constant() ? whole_lines(sym::max(bytes, 1)) : bytes;
}

}  // namespace

MemoryPlan plan_memory(const Schedule& schedule) {
  const graph::Graph& graph = *schedule.graph;
  const auto steps = static_cast<int>(schedule.steps.size());
  MemoryPlan plan;
  const auto touch = [&](ValueId buffer, int step, bool escapes) {
    const auto [entry, is_new] = plan.buffers.try_emplace(buffer);
    Allocation& allocation = entry->second;
    if (is_new) allocation = {origin_of(graph, buffer), step};
    allocation.last_step = step;
    if (escapes && allocation.origin == Origin::Arena) allocation.origin = Origin::Fresh;
  };
  for (int step = 0; step < steps; ++step) {
    const auto [first, last] = siblings_of(schedule.steps, step);
    const auto* call = std::get_if<CallStep>(&schedule.steps[step]);
    const bool is_foreign = call != nullptr && call->node->call->op.operator_name().getNamespace() != "aten";
    for (const ValueId buffer : buffers_of(schedule.steps[step])) {
      touch(buffer, first, is_foreign);
      touch(buffer, last, is_foreign);
    }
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
  Rooms rooms;
  for (int step = 0; step < steps; ++step) {
    for (Allocation* each : born[step]) {
      each->bytes.is_constant() ? void(each->offset = space.take(each->bytes.value())) : rooms.take(*each);
    }
    for (const Allocation* each : dying[step]) {
      each->bytes.is_constant() ? space.give_back(each->offset.value(), each->bytes.value()) : rooms.give_back(*each);
    }
  }
  plan.arena_bytes = rooms.lay_out(space.size());
  return plan;
}

}  // namespace fusee::schedule
