#include "driver/link.h"

#include <ATen/Context.h>
#include <c10/util/overloaded.h>

#include <algorithm>
#include <set>

#include "driver/contents.h"
#include "driver/operator_call.h"
#include "graph/lifetimes.h"
#include "runtime/plan.h"
#include "sym/scope.h"

namespace fusee::driver {
namespace {

using graph::ValueId;
using Origin = schedule::Allocation::Origin;

/// In vector instructions: about twenty microseconds.
constexpr double kLongRun = 50'000;
constexpr double kLikelyGrowth = 8;

/// The generator that a call may draw from. Nothing tells whether an operator from outside ATen does.
std::optional<at::Generator> generator_of(const graph::Graph& graph, const graph::Node& node) {
  const graph::Call& call = *node.call;
  if (!call.op.hasTag(at::Tag::nondeterministic_seeded) && call.op.operator_name().getNamespace() == "aten")
    return std::nullopt;
  for (const graph::Argument& argument : call.arguments) {
    if (argument.constant.isGenerator()) return argument.constant.toGenerator();
  }
  const bool has_result = !node.results.empty() && node.result() != graph::kNone;
  const c10::Device device = has_result ? graph.type(node.result()).device : c10::kCPU;
  return device.is_meta() ? std::nullopt : std::optional(at::globalContext().defaultGenerator(device));
}

bool is_made(const schedule::Allocation& allocation) {
  return allocation.origin == Origin::Fresh || allocation.origin == Origin::Result;
}

class Linker {
 public:
  Linker(const schedule::Schedule& schedule, const schedule::MemoryPlan& memory)
      : schedule_(schedule),
        graph_(*schedule.graph),
        memory_(memory),
        calculator_(graph_.scope.get(), sym::CalculatorBuilder::Checks::Rest),
        pile_in_(graph_.value_count(), -1) {
    number_slots();
  }

  runtime::Program::Plan link(Kernels kernels) && {
    const size_t steps = schedule_.steps.size();
    std::vector<std::vector<runtime::Instruction>> before = allocations();
    stops_ahead_ = std::ranges::count_if(schedule_.steps, schedule::may_stop);
    for (size_t step = 0; step <= steps; ++step) {
      std::ranges::move(before[step], std::back_inserter(plan_.instructions));
      if (step < steps) add(schedule_.steps[step], kernels.of_step[step]);
    }
    for (const ValueId output : schedule_.outputs) plan_.outputs.push_back(slots_.at(output));
    plan_.written_inputs.assign(written_inputs_.begin(), written_inputs_.end());
    plan_.calculator = std::move(calculator_).finish();
    plan_.scope = graph_.scope;
    name_kernels();
    plan_.is_long = plan_.is_long || cost_ > kLongRun;
    plan_.code = std::move(kernels.code);
    return std::move(plan_);
  }

 private:
  runtime::Amount amount(const sym::Expr& expr) { return {expr, calculator_}; }

  void name_kernels() {
    const Contents contents(schedule_);
    for (const Steps launch : launches_of(schedule_)) {
      if (std::holds_alternative<schedule::KernelStep>(launch.front()))
        plan_.kernel_names.push_back(kernel_name(contents.nodes_of(launch)));
    }
  }

  void number_slots() {
    for (const ValueId input : graph_.inputs()) slots_.emplace(input, slots_.size());
    for (const auto& [buffer, allocation] : memory_.buffers) {
      if (allocation.origin != Origin::Literal) continue;
      slots_.emplace(buffer, slots_.size());
      plan_.literals.push_back(graph_.definition(buffer)->constant.toTensor());
    }
    for (const auto& [buffer, allocation] : memory_.buffers) {
      if (!is_made(allocation)) continue;
      slots_.emplace(buffer, slots_.size());
      ++plan_.made_tensors;
    }
    for (const auto& [host, regions] : memory_.piles) add_pile(host, regions);
  }

  void add_pile(ValueId host, const std::vector<schedule::Region>& regions) {
    auto& [all, piles] = plan_.piles;
    const auto begin = static_cast<int>(all.size());
    for (auto [tenant, floor, supports] : regions) {
      slots_.emplace(tenant.buffer, slots_.size());
      for (int& support : supports) support += begin;
      all.push_back({amount(tenant.bytes), floor, std::move(supports)});
    }
    const sym::Expr room = host == graph::kNone ? 0 : graph::bytes_of(graph_.type(host));
    if (host != graph::kNone) pile_in_[host] = static_cast<int>(piles.size());
    piles.push_back({begin, static_cast<int>(all.size()), amount(room)});
  }

  /// Past the last datum, no other program can be asked to take over.
  int steps_until_fitted() const {
    auto count = static_cast<int>(schedule_.steps.size());
    while (count > 0 && data_of(schedule_.steps[count - 1]).empty()) --count;
    return count;
  }

  /// For each step and the end: the tensors that are released and made before it.
  std::vector<std::vector<runtime::Instruction>> allocations() {
    const size_t steps = schedule_.steps.size();
    std::vector<int> output_in(graph_.value_count(), -1);
    for (int output = 0; output < std::ssize(schedule_.outputs); ++output)
      output_in[schedule_.outputs[output]] = output;
    std::vector<std::vector<runtime::Instruction>> before(steps + 1);
    const int fitted = steps_until_fitted();
    for (const auto& [buffer, allocation] : memory_.buffers) {
      if (allocation.origin == Origin::Input && graph::is_large(graph_.type(buffer)))
        before[std::max(allocation.last_step + 1, fitted)].emplace_back(runtime::Release{slots_.at(buffer)});
      if (is_made(allocation) && std::cmp_less(allocation.last_step, steps))
        before[allocation.last_step + 1].emplace_back(runtime::Release{slots_.at(buffer)});
    }
    for (const auto& [buffer, allocation] : memory_.buffers) {
      if (allocation.origin != Origin::Fresh) continue;
      before[allocation.first_step].emplace_back(runtime::Allocate{
          slots_.at(buffer), shape_of(graph_.type(buffer), calculator_), output_in[buffer], pile_in_[buffer]});
    }
    return before;
  }

  void note_write(ValueId buffer) {
    if (graph_.definition(buffer) == nullptr) written_inputs_.insert(slots_.at(buffer));
  }

  runtime::Operand operand(const schedule::Place& place) {
    if (place.buffer == graph::kNone) return {};
    const Origin origin = memory_.buffers.at(place.buffer).origin;
    const bool is_own_tensor = origin != Origin::Piled && place.offset == 0 && place.type == graph_.type(place.buffer);
    return {slots_.at(place.buffer), is_own_tensor ? std::nullopt : std::optional(shape_of(place.type, calculator_)),
            amount(place.offset)};
  }

  runtime::Launch launch(const schedule::KernelStep& step, loops::Kernel kernel) {
    const auto work = static_cast<double>(std::max<int64_t>(step.work.estimate(), 1));
    runtime::Launch launch{.kernel = kernel,
                           .tasks = amount(step.nest.tasks()),
                           .work = amount(step.work),
                           .work_per_thread = work * loops::kMinCostPerThread / std::max(step.cost, 1.0)};
    for (const sym::Expr& parameter : step.nest.parameters) launch.parameters.push_back(amount(parameter));
    for (const loops::Buffer& buffer : step.nest.buffers) {
      if (buffer.space == loops::Buffer::Space::Local) continue;
      launch.buffers.push_back({slots_.at(buffer.tag), buffer.offset});
      if (buffer.written) note_write(buffer.tag);
    }
    cost_ += step.cost * (step.work.is_constant() ? 1 : kLikelyGrowth);
    return launch;
  }

  runtime::Invoke invoke(const schedule::CallStep& step) {
    const std::optional<at::Generator> generator = stops_ahead_ > 0 ? generator_of(graph_, *step.node) : std::nullopt;
    if (generator && saved_generators_.insert(generator->unsafeGetGeneratorImpl()).second) {
      plan_.instructions.emplace_back(runtime::SaveGenerator{*generator});
    }
    runtime::Invoke invoke{make_operator_call(graph_, *step.node, calculator_)};
    for (const schedule::Place& place : step.operands) invoke.operands.push_back(operand(place));
    for (const ValueId result : step.node->results)
      invoke.results.push_back(result == graph::kNone ? runtime::kNoSlot : slots_.at(result));
    plan_.is_long = true;
    return invoke;
  }

  void add(const schedule::Step& step, loops::Kernel kernel) {
    if (may_stop(step)) --stops_ahead_;
    using runtime::Instruction;
    Instruction instruction = std::visit(
        c10::overloaded([&](const schedule::KernelStep& each) -> Instruction { return launch(each, kernel); },
                        [&](const schedule::CallStep& each) -> Instruction { return invoke(each); },
                        [&](const schedule::ReadStep& each) -> Instruction {
                          return runtime::Read{slots_.at(each.place.buffer), amount(each.place.offset),
                                               graph_.scope->slot_of(each.parameter)};
                        },
                        [&](const schedule::SaveStep& each) -> Instruction {
                          return runtime::SaveTensor{operand(each.place), operand(each.addresses)};
                        },
                        [&](const schedule::CopyStep& each) -> Instruction {
                          note_write(each.to.buffer);
                          return runtime::Copy{operand(each.to), operand(each.from)};
                        }),
        step);
    const auto* sibling = std::get_if<schedule::KernelStep>(&step);
    if (sibling != nullptr && sibling->joins_previous)
      return join_last(std::get<runtime::Launch>(std::move(instruction)));
    plan_.instructions.push_back(std::move(instruction));
  }

  void join_last(runtime::Launch launch) {
    runtime::Instruction& last = plan_.instructions.back();
    if (auto* alone = std::get_if<runtime::Launch>(&last)) last = runtime::LaunchTogether{{std::move(*alone)}};
    std::get<runtime::LaunchTogether>(last).launches.push_back(std::move(launch));
  }

  const schedule::Schedule& schedule_;
  const graph::Graph& graph_;
  const schedule::MemoryPlan& memory_;
  sym::CalculatorBuilder calculator_;
  runtime::Program::Plan plan_;
  std::unordered_map<ValueId, int> slots_;
  /// The pile that each buffer hosts, or -1.
  std::vector<int> pile_in_;
  std::set<int> written_inputs_;
  std::set<const c10::GeneratorImpl*> saved_generators_;
  std::ptrdiff_t stops_ahead_ = 0;
  double cost_ = 0;
};

}  // namespace

std::unique_ptr<runtime::Program> link(const schedule::Schedule& schedule, const schedule::MemoryPlan& memory,
                                       Kernels kernels) {
  return std::make_unique<runtime::Program>(Linker(schedule, memory).link(std::move(kernels)));
}

}  // namespace fusee::driver
