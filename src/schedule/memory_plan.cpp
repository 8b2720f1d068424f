#include "schedule/memory_plan.h"
#include "schedule/siblings.h"
#include "sym/scope.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <unordered_set>

namespace fusee::schedule {
namespace {

using graph::ValueId;
using Origin = Allocation::Origin;

sym::Expr whole_lines(const sym::Expr& bytes) { return sym::ceil_div(bytes, loops::kCacheLine) * loops::kCacheLine; }

/// Hands out the smallest gap that fits, and grows at the end when none does.
class ArenaSpace {
 public:
  int64_t size() const { return size_; }

  /// Nothing if it would have to grow past `limit`.
  std::optional<int64_t> take(int64_t bytes, int64_t limit = INT64_MAX) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      const bool ends_in_gap = !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_;
      if ((ends_in_gap ? gaps_.rbegin()->first : size_) + bytes > limit) return std::nullopt;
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

/// The arena stays while results are made, whereas eager has freed its intermediates by then. So that a large result,
/// such as a language model's, does not come on top of them, they use its memory first.
class Host {
 public:
  Host(const Schedule& schedule, MemoryPlan& plan) {
    const graph::Graph& graph = *schedule.graph;
    for (const ValueId output : schedule.outputs) {
      const graph::Type& type = graph.type(output);
      if (plan.buffers.at(output).origin != Origin::Fresh || !type.is_constant() || !type.device.is_cpu()) continue;
      const int64_t bytes = type.span().value() * static_cast<int64_t>(c10::elementSize(type.dtype));
      if (bytes > bytes_) std::tie(plan.host, bytes_) = std::pair(output, bytes);
    }
    if (plan.host == graph::kNone) return;
    allocation_ = &plan.buffers.at(plan.host);
    closes_ = allocation_->first_step;
    // Were it made while large tensors come and go, it would add to their peak.
    for (const auto& [buffer, each] : plan.buffers) {
      if ((each.origin != Origin::Fresh && each.origin != Origin::Result) || each.last_step >= closes_) continue;
      if (bytes_of(graph.type(buffer)).bounds().hi > bytes_ / kNegligible)
        opens_ = std::max(opens_, each.last_step + 1);
    }
    for (const Step& step : schedule.steps) {
      if (!std::holds_alternative<CallStep>(step)) continue;
      for (const ValueId buffer : buffers_of(step)) seen_by_aten_.insert(&plan.buffers.at(buffer));
    }
  }

  bool take(Allocation& guest) {
    if (guest.first_step < opens_ || guest.last_step >= closes_ || seen_by_aten_.contains(&guest)) return false;
    const std::optional<int64_t> offset = space_.take(guest.bytes.value(), bytes_);
    if (!offset) return false;
    guest.origin = Origin::Guest;
    guest.offset = *offset;
    allocation_->first_step = std::min(allocation_->first_step, guest.first_step);
    return true;
  }

  void give_back(const Allocation& guest) { space_.give_back(guest.offset.value(), guest.bytes.value()); }

 private:
  static constexpr int64_t kNegligible = 64;

  Allocation* allocation_ = nullptr;
  int64_t bytes_ = 0;
  /// Guests may stay from the one step until before the other.
  int opens_ = 0;
  int closes_ = 0;
  ArenaSpace space_;
  /// An operator may depend on where in its storage an operand starts.
  std::unordered_set<const Allocation*> seen_by_aten_;
};

/// Gives the size of the arena.
sym::Expr place_intermediates(const Schedule& schedule, MemoryPlan& plan) {
  const size_t steps = schedule.steps.size();
  std::vector<std::vector<Allocation*>> born(steps);
  std::vector<std::vector<Allocation*>> dying(steps);
  for (auto& [buffer, allocation] : plan.buffers) {
    if (allocation.origin != Origin::Arena) continue;
    allocation.bytes = bytes_of(schedule.graph->type(buffer));
    born[allocation.first_step].push_back(&allocation);
    dying[allocation.last_step].push_back(&allocation);
  }
  Host host(schedule, plan);
  ArenaSpace space;
  Rooms rooms;
  for (size_t step = 0; step < steps; ++step) {
    for (Allocation* each : born[step]) {
      if (!each->bytes.is_constant()) {
        rooms.take(*each);
      } else if (!host.take(*each)) {
        each->offset = space.take(each->bytes.value()).value();
      }
    }
    for (const Allocation* each : dying[step]) {
      if (!each->bytes.is_constant()) {
        rooms.give_back(*each);
      } else {
        each->origin == Origin::Guest ? host.give_back(*each)
                                      : space.give_back(each->offset.value(), each->bytes.value());
      }
    }
  }
  return rooms.lay_out(space.size());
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
  plan.arena_bytes = place_intermediates(schedule, plan);
  return plan;
}

}  // namespace fusee::schedule
