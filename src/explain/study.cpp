#include "explain/study.h"

#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "driver/kernels.h"
#include "explain/aten_reason.h"
#include "explain/example.h"
#include "explain/operators.h"
#include "explain/scratch_run.h"
#include "explain/workload.h"
#include "loops/fingerprint.h"

namespace fusee::explain {
namespace {

/// In the place of what `freeze` has folded. Their pages are never touched, but for those of conditions, which held.
std::vector<at::Tensor> blank_constants(const graph::Graph& constants, std::span<const int> /*positions*/) {
  std::vector<at::Tensor> blanks;
  for (const graph::ValueId output : constants.outputs) {
    const graph::Type& type = constants.type(output);
    const at::Tensor& blank = blanks.emplace_back(
        at::detail::empty_strided_cpu(sym::values(type.sizes), sym::values(type.strides), type.dtype));
    if (type.dtype == c10::kBool) std::fill_n(blank.mutable_data_ptr<bool>(), blank.storage().nbytes(), true);
  }
  return blanks;
}

schedule::Schedule schedule_again(const graph::Graph& graph, const api::Programs::Entry& entry, loops::Target target) {
  target.threads = entry.threads;
  return driver::lower_and_schedule(
      graph, entry.free, target, entry.constants ? driver::freezing_pass(*entry.constants, blank_constants) : nullptr);
}

void add_new(std::vector<std::string>& all, const std::string& one) {
  if (!one.empty() && std::ranges::count(all, one) == 0) all.push_back(one);
}

/// Finds the different kernels of a schedule, and measures each once.
class KernelTable {
 public:
  KernelTable(const schedule::Schedule& schedule, const codegen::Jit& jit, Limits& limits)
      : schedule_(schedule), code_(driver::emit_kernels(schedule, jit)), limits_(limits) {}

  /// Gives its position among the kernels.
  int add(driver::Steps launch, const driver::Nodes& nodes, const std::vector<Operator>& operators) {
    const std::string name = driver::kernel_name(nodes);
    const auto [found, is_new] = positions_.try_emplace({name, identity_of(launch)}, kernels_.size());
    if (is_new) kernels_.push_back(measure(name, launch));
    Kernel& kernel = kernels_[found->second];
    ++kernel.runs;
    for (const Operator& op : operators) {
      add_new(kernel.operators, op.name);
      add_new(kernel.locations, op.location);
      kernel.type = op.type;
    }
    return found->second;
  }

  std::vector<Kernel> take() && { return std::move(kernels_); }

 private:
  std::string identity_of(driver::Steps launch) const {
    std::string identity;
    for (const schedule::Step& step : launch) {
      const loops::Nest& nest = std::get<schedule::KernelStep>(step).nest;
      identity += fingerprint(nest);
      for (const sym::Expr& parameter : nest.parameters)
        identity += c10::str(example(*schedule_.graph, parameter), ",");
    }
    return identity;
  }

  Kernel measure(const std::string& name, driver::Steps launch) {
    const Workload work = workload_of(*schedule_.graph, launch);
    Kernel kernel{.name = name, .bytes = work.bytes, .flops = work.flops};
    std::set<std::string> seen;
    for (const schedule::Step& step : launch) {
      const loops::Nest& nest = std::get<schedule::KernelStep>(step).nest;
      if (seen.insert(fingerprint(nest)).second) kernel.nests.push_back(nest);
    }
    if (work.depends_on_data) return kernel;
    const auto code = std::span(code_.of_step).subspan(launch.data() - schedule_.steps.data(), launch.size());
    kernel.timing = limits_.judge(work, time_on_scratch(*schedule_.graph, launch, code));
    return kernel;
  }

  const schedule::Schedule& schedule_;
  driver::Kernels code_;
  Limits& limits_;
  std::map<std::pair<std::string, std::string>, int> positions_;
  std::vector<Kernel> kernels_;
};

void sort_kernels(Program& program) {
  std::vector<int> order(program.kernels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int kernel) { return program.kernels[kernel].total_seconds(); });
  std::vector<Kernel> sorted;
  std::vector<int> rank(order.size());
  for (const int kernel : order) {
    rank[kernel] = static_cast<int>(sorted.size());
    sorted.push_back(std::move(program.kernels[kernel]));
  }
  program.kernels = std::move(sorted);
  for (Step& step : program.steps) {
    if (step.kernel) step.kernel = rank[*step.kernel];
  }
}

}  // namespace

Program study(const graph::Graph& graph, const api::Programs::Entry& entry, std::span<const std::string> inputs,
              Limits& limits) {
  const codegen::Jit jit = driver::make_jit();
  const schedule::Schedule schedule = schedule_again(graph, entry, jit.target());
  const driver::Contents contents(schedule);
  OperatorFinder finder(*schedule.graph, inputs);
  KernelTable kernels(schedule, jit, limits);
  Program program;
  for (const driver::Steps launch : driver::launches_of(schedule)) {
    const driver::Nodes nodes = contents.nodes_of(launch);
    if (std::holds_alternative<schedule::KernelStep>(launch.front())) {
      Step& step = program.steps.emplace_back(Step{finder.operators_in(nodes)});
      step.kernel = kernels.add(launch, nodes, step.operators);
    } else if (const auto* call = std::get_if<schedule::CallStep>(&launch.front())) {
      program.steps.push_back({finder.operators_in(nodes), {}, why_in_aten(*schedule.graph, *call->node)});
    } else if (const auto* copy = std::get_if<schedule::CopyStep>(&launch.front())) {
      program.steps.push_back({{finder.operator_of(*copy)}, {}, why_in_aten(*copy)});
    }
  }
  program.kernels = std::move(kernels).take();
  sort_kernels(program);
  return program;
}

}  // namespace fusee::explain
