#include "schedule/memory_plan.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <sstream>
#include <unordered_set>

#include "graph/lifetimes.h"
#include "schedule/siblings.h"
#include "sym/scope.h"

namespace fusee::schedule {
namespace {

using graph::ValueId;
using Origin = Allocation::Origin;

constexpr double kSlack = 0.25;
/// Each tenant may try them all, so only the largest outputs are hosts.
constexpr size_t kMaxHosts = 512;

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

int64_t estimated_bytes(const Schedule& schedule, ValueId buffer) {
  return graph::bytes_of(schedule.graph->type(buffer)).estimate();
}

/// The outputs that are taken for gradients, as each has the size of an input that is updated. The caller holds the
/// last step's meanwhile, and lends their memory (see `Program::run`), so making them early costs nothing.
std::unordered_set<ValueId> likely_gradients(const Schedule& schedule) {
  const graph::Graph& graph = *schedule.graph;
  std::unordered_set<sym::Expr> updated;
  for (const graph::Node& node : graph.nodes()) {
    if (node.kind == graph::Kind::Update && graph.position(node.inputs[0]) < 0)
      updated.insert(graph::bytes_of(graph.type(node.inputs[1])));
  }
  std::unordered_set<ValueId> gradients;
  for (const ValueId output : schedule.outputs) {
    if (updated.contains(graph::bytes_of(graph.type(output)))) gradients.insert(output);
  }
  return gradients;
}

/// For each step and the end: the bytes of the tensors that are made by a run, and are alive.
std::vector<int64_t> bytes_of_tensors(const Schedule& schedule, const MemoryPlan& plan) {
  const std::unordered_set<ValueId> gradients = likely_gradients(schedule);
  std::vector<int64_t> changes(schedule.steps.size() + 2);
  for (const auto& [buffer, allocation] : plan.buffers) {
    if (allocation.origin != Origin::Fresh && allocation.origin != Origin::Result) continue;
    changes[gradients.contains(buffer) ? 0 : allocation.first_step] += estimated_bytes(schedule, buffer);
    changes[allocation.last_step + 1] -= estimated_bytes(schedule, buffer);
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return changes;
}

/// The outputs that can have guests. Those that are made last come first.
std::vector<ValueId> possible_hosts(const Schedule& schedule, const MemoryPlan& plan) {
  std::vector<ValueId> outputs = schedule.outputs;
  std::erase_if(outputs, [&](ValueId output) {
    return plan.buffers.at(output).origin != Origin::Fresh || !can_be_piled(*schedule.graph, output);
  });
  if (outputs.size() > kMaxHosts) {
    std::ranges::stable_sort(outputs, std::greater(),
                             [&](ValueId output) { return estimated_bytes(schedule, output); });
    outputs.resize(kMaxHosts);
  }
  std::ranges::stable_sort(outputs, std::greater(), [&](ValueId output) { return plan.buffers.at(output).first_step; });
  return outputs;
}

/// Each opens as early as it can be made without raising the peak of the tensors that come and go by more than `slack`
/// times its size.
std::vector<Host> find_hosts(const Schedule& schedule, const MemoryPlan& plan, double slack) {
  const std::unordered_set<ValueId> gradients = likely_gradients(schedule);
  std::vector<int64_t> alive = bytes_of_tensors(schedule, plan);
  const int64_t peak = std::ranges::max(alive);
  std::vector<Host> hosts;
  for (const ValueId output : possible_hosts(schedule, plan)) {
    const int64_t bytes = estimated_bytes(schedule, output);
    const int64_t limit = peak + static_cast<int64_t>(slack * static_cast<double>(bytes));
    const int closes = plan.buffers.at(output).first_step;
    int opens = gradients.contains(output) ? 0 : closes;
    while (opens > 0 && alive[opens - 1] + bytes <= limit) alive[--opens] += bytes;
    if (opens < closes) hosts.push_back({output, opens, closes, Pile(closes, bytes)});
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

MemoryPlan pile_up(const Schedule& schedule, MemoryPlan plan, double slack) {
  const std::vector<Tenant> tenants = find_tenants(*schedule.graph, plan);
  std::vector<Host> hosts = find_hosts(schedule, plan, slack);
  Pile arena(static_cast<int>(schedule.steps.size()));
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

}  // namespace

MemoryPlan plan_memory(const Schedule& schedule) {
  const MemoryPlan lives{find_lives(schedule)};
  const auto peak = [&](const MemoryPlan& plan) {
    return plan.arena_bytes + std::ranges::max(bytes_of_tensors(schedule, plan));
  };
  MemoryPlan strict = pile_up(schedule, lives, 0);
  if (std::ranges::count(std::views::values(lives.buffers), Origin::Result, &Allocation::origin) == 0) return strict;
  // An output that is made while a small result of ATen's is alive may save far more than that costs.
  MemoryPlan lenient = pile_up(schedule, lives, kSlack);
  return peak(lenient) < peak(strict) ? lenient : strict;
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
