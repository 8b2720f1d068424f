#include "schedule/memory_plan.h"

#include <algorithm>
#include <numeric>
#include <sstream>
#include <tuple>

#include "graph/lifetimes.h"
#include "schedule/siblings.h"
#include "sym/scope.h"

namespace fusee::schedule {
namespace {

using graph::ValueId;
using Origin = Allocation::Origin;

/// An output, whose guests may stay from the one step until before the other.
struct Host {
  ValueId buffer;
  int opens;
  int closes;
  Pile pile;

  bool take(const Tenant& guest) { return guest.first_step >= opens && guest.last_step < closes && pile.add(guest); }
};

bool can_be_piled(const graph::Graph& graph, ValueId buffer) {
  const graph::Type& type = graph.type(buffer);
  return type.device.is_cpu() && (!graph.scope || graph.scope->stage_of(type.span()) == 0);
}

Origin origin_of(const graph::Graph& graph, ValueId buffer) {
  const graph::Node* node = graph.definition(buffer);
  if (node == nullptr) return Origin::Input;
  if (node->kind == graph::Kind::Literal) return Origin::Literal;
  if (node->kind == graph::Kind::Call) return Origin::Result;
  return can_be_piled(graph, buffer) ? Origin::Piled : Origin::Fresh;
}

std::map<ValueId, Allocation> find_lives(const Schedule& schedule) {
  const auto steps = static_cast<int>(schedule.steps.size());
  std::map<ValueId, Allocation> buffers;
  const auto touch = [&](ValueId buffer, int first, int last, bool escapes) {
    const auto [entry, is_new] = buffers.try_emplace(buffer);
    Allocation& allocation = entry->second;
    if (is_new) allocation = {origin_of(*schedule.graph, buffer), first};
    allocation.last_step = last;
    if (escapes && allocation.origin == Origin::Piled) allocation.origin = Origin::Fresh;
  };
  for (int step = 0; step < steps; ++step) {
    const auto [first, last] = siblings_of(schedule.steps, step);
    for (const ValueId buffer : buffers_of(schedule.steps[step]))
      touch(buffer, first, last, is_foreign(schedule.steps[step]));
  }
  for (const ValueId output : schedule.outputs) touch(output, steps, steps, /*escapes=*/true);
  return buffers;
}

/// For each step and the end: the bytes of the tensors that are made by a run, and are alive.
std::vector<int64_t> bytes_of_tensors(const Schedule& schedule, const MemoryPlan& plan) {
  std::vector<int64_t> changes(schedule.steps.size() + 2);
  for (const auto& [buffer, allocation] : plan.buffers) {
    if (allocation.origin != Origin::Fresh && allocation.origin != Origin::Result) continue;
    const int64_t bytes = graph::bytes_of(schedule.graph->type(buffer)).estimate();
    changes[allocation.first_step] += bytes;
    changes[allocation.last_step + 1] -= bytes;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return changes;
}

/// Those that close last come first. Each opens as early as it can be made without raising the peak of the tensors that
/// come and go, but by a trifle.
std::vector<Host> find_hosts(const Schedule& schedule, const MemoryPlan& plan) {
  constexpr int64_t kTrifle = 64;
  std::vector<ValueId> outputs = schedule.outputs;
  std::erase_if(outputs, [&](ValueId output) {
    return plan.buffers.at(output).origin != Origin::Fresh || !can_be_piled(*schedule.graph, output);
  });
  std::ranges::stable_sort(outputs, std::greater(), [&](ValueId output) { return plan.buffers.at(output).first_step; });

  std::vector<int64_t> alive = bytes_of_tensors(schedule, plan);
  const int64_t peak = std::ranges::max(alive);
  std::vector<Host> hosts;
  for (const ValueId output : outputs) {
    const int64_t bytes = graph::bytes_of(schedule.graph->type(output)).estimate();
    const int closes = plan.buffers.at(output).first_step;
    int opens = closes;
    while (opens > 0 && alive[opens - 1] + bytes <= peak + (bytes / kTrifle)) alive[--opens] += bytes;
    if (opens < closes) hosts.push_back({output, opens, closes, Pile(bytes)});
  }
  return hosts;
}

/// The largest come first, and of equal ones those that die last, as they have the fewest hosts to choose from.
std::vector<Tenant> find_tenants(const graph::Graph& graph, const MemoryPlan& plan) {
  std::vector<Tenant> tenants;
  for (const auto& [buffer, allocation] : plan.buffers) {
    if (allocation.origin == Origin::Piled)
      tenants.push_back({buffer, graph::bytes_of(graph.type(buffer)), allocation.first_step, allocation.last_step});
  }
  std::ranges::stable_sort(tenants, std::greater(),
                           [](const Tenant& tenant) { return std::pair(tenant.bytes.estimate(), tenant.last_step); });
  return tenants;
}

}  // namespace

MemoryPlan plan_memory(const Schedule& schedule) {
  MemoryPlan plan{find_lives(schedule)};
  const std::vector<Tenant> tenants = find_tenants(*schedule.graph, plan);
  std::vector<Host> hosts = find_hosts(schedule, plan);
  Pile arena;
  for (const Tenant& tenant : tenants) {
    const auto host = std::ranges::find_if(hosts, [&](Host& each) { return each.take(tenant); });
    if (host == hosts.end()) {
      arena.add(tenant);
    } else {
      int& made = plan.buffers.at(host->buffer).first_step;
      made = std::min(made, tenant.first_step);
    }
  }
  plan.arena_bytes = arena.height();
  if (arena.height() > 0) plan.piles[graph::kNone] = arena.regions();
  for (const Host& host : hosts) {
    if (host.pile.height() > 0) plan.piles[host.buffer] = host.pile.regions();
  }
  return plan;
}

std::string print(const MemoryPlan& plan) {
  std::ostringstream out;
  for (const auto& [host, regions] : plan.piles) {
    host == graph::kNone ? out << "in the arena, of " << plan.arena_bytes << " bytes:\n"
                         : out << "in %" << host << ":\n";
    for (const auto& [tenant, floor, supports] : regions) {
      out << "  %" << tenant.buffer << ": " << tenant.bytes << " bytes from " << floor << ", in steps "
          << tenant.first_step << " to " << tenant.last_step;
      for (const int support : supports) out << ", above %" << regions[support].tenant.buffer;
      out << '\n';
    }
  }
  return out.str();
}

}  // namespace fusee::schedule
