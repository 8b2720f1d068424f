// Walks the graph once, turning each stored value into stages or a step, then builds the kernels.

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "schedule/attention.h"
#include "schedule/batches.h"
#include "schedule/build_nest.h"
#include "schedule/copy_parts.h"
#include "schedule/in_place.h"
#include "schedule/lower_peak.h"
#include "schedule/order_writes.h"
#include "schedule/recompute.h"
#include "schedule/schedule.h"
#include "schedule/siblings.h"
#include "schedule/split_reductions.h"
#include "schedule/split_scatters.h"
#include "schedule/store_or_inline.h"
#include "schedule/takeovers.h"
#include "schedule/timeline.h"
#include "sym/scope.h"

namespace fusee::schedule {
namespace {

using graph::Kind;
using graph::Node;
using graph::ValueId;

using Journals = decltype(InPlaceGraph::journals);

std::vector<ValueId> values_of(const Journals& journals) {
  const auto values = std::views::values(journals);
  return {values.begin(), values.end()};
}

class Scheduler {
 public:
  Scheduler(const graph::Graph& graph, const Journals& journals, const loops::Target& target)
      : graph_(graph),
        journals_(journals),
        target_(target),
        storage_(choose_storage(graph, values_of(journals))),
        joint_parts_(joint_parts(graph)),
        catalogue_(target, graph.scope.get()),
        timeline_(graph, target) {
    for (const Node& node : graph.nodes()) add(node);
  }

  /// Gives all of a schedule but its graph.
  Schedule finish() && {
    Schedule schedule;
    for (const ValueId output : graph_.outputs) schedule.outputs.push_back(storage_.buffer(output));
    std::unordered_set<ValueId> visible(graph_.inputs().begin(), graph_.inputs().end());
    visible.insert(schedule.outputs.begin(), schedule.outputs.end());
    kept_.insert(schedule.outputs.begin(), schedule.outputs.end());
    Takeovers takeovers(storage_, std::move(kept_));

    const auto is_private = [&](ValueId buffer) { return !visible.contains(buffer) && timeline_.has_one_user(buffer); };
    std::vector<Timeline::Entry> entries = timeline_.take();
    lower_peak(entries, graph_, schedule.outputs, is_private);

    // Backwards, to know what dies in a step, and whether a run may still stop once an input is overwritten.
    bool may_still_stop = false;
    for (Timeline::Entry& entry : std::views::reverse(entries)) {
      takeovers.choose(entry, is_private);
      const std::vector<const Node*> nodes = nodes_of(entry);
      std::vector<ValueId> parts = parts_of(entry);
      std::optional<Step> step = step_for(std::move(entry.work), is_private);
      if (!step) continue;
      if (auto* kernel = std::get_if<KernelStep>(&*step)) {
        std::ranges::copy(nodes, std::back_inserter(kernel->nodes));
        kernel->parts = std::move(parts);
      }
      takeovers.pass(*step);
      may_still_stop = may_stop(schedule.steps.emplace_back(std::move(*step))) || may_still_stop;
      for (Place& place : entry.overwritten) {
        if (may_still_stop) schedule.steps.emplace_back(SaveStep{std::move(place)});
      }
    }
    std::ranges::reverse(schedule.steps);
    takeovers.rename(schedule);
    join_siblings(schedule.steps);
    join_batches(graph_, schedule.steps);
    return schedule;
  }

 private:
  std::vector<const Node*> nodes_of(const Timeline::Entry& entry) const {
    std::vector<const Node*> nodes;
    if (const auto* product = std::get_if<FusedProduct>(&entry.work))
      nodes.push_back(graph_.definition(product->result()));
    for (const Stage& stage : entry.stages()) nodes.push_back(stage.node);
    return nodes;
  }

  static std::vector<ValueId> parts_of(const Timeline::Entry& entry) {
    std::vector<ValueId> parts;
    for (const Stage& stage : entry.stages()) {
      if (stage.node->kind != Kind::Cat) continue;
      if (stage.source == stage.target) {
        parts.insert(parts.end(), stage.node->inputs.begin(), stage.node->inputs.end());
      } else {
        parts.push_back(stage.source);
      }
    }
    return parts;
  }

  /// Nothing if nothing is left to do.
  std::optional<Step> step_for(Timeline::Work work, c10::function_ref<bool(ValueId)> is_private) {
    if (auto* step = std::get_if<Step>(&work)) return std::move(*step);
    if (const auto* product = std::get_if<FusedProduct>(&work)) return product->kernel(is_private, catalogue_);
    const LoopPlan plan = plan_loops(std::get<Group>(std::move(work)), target_);
    loops::Nest nest = build_nest(plan, storage_, is_private);
    if (nest.body.empty()) return std::nullopt;
    limit_serial_work(plan);
    return KernelStep{std::move(nest), plan.cost, plan.work};
  }

  /// Stages are joined at the price of their threads while they are small, so larger sizes need another program.
  void limit_serial_work(const LoopPlan& plan) const {
    constexpr double kMaxSerialCost = 16 * loops::kMinCostPerThread;
    if (plan.work.is_constant() || plan.group.outer > 0 || plan.group.stages.size() == 1 || plan.cost > kMaxSerialCost)
      return;
    const double growth = 2 * kMaxSerialCost / std::max(plan.cost, 1.0);
    graph_.scope->at_most(plan.work, static_cast<int64_t>(growth * static_cast<double>(plan.work.estimate())));
  }

  void add(const Node& node) {
    const auto is_native = [&](ValueId value) { return graph_.type(value).is_native(); };
    if (node.kind == Kind::Literal) return;
    if (node.kind == Kind::Call) return add_call(node);
    if (node.kind == Kind::Read)
      return timeline_.add(ReadStep{storage_.place(node.inputs[0]), node.number.word().as_parameter().value()}, {});
    if (!node.results.empty() && !storage_.is_stored(node.result())) return;
    if (node.kind == Kind::Matmul || node.kind == Kind::Attention) return add_product(node);
    if (node.kind == Kind::Update && !is_native(node.inputs[1]))
      return add_copy(node, written_by(node), node.inputs[1]);
    if (node.kind == Kind::Elementwise && (!is_native(node.inputs[0]) || !is_native(node.result()))) {
      return add_copy(node, storage_.place(node.result()), node.inputs[0]);
    }
    add_stages(node);
  }

  /// For an Update or a Scatter.
  Place written_by(const Node& node) const {
    Place place = storage_.place(node.result());
    if (node.kind == Kind::Scatter) return place;
    place.offset = node.offset;
    place.type = graph_.type(node.inputs[1]);
    place.type.strides = node.map;
    return place;
  }

  std::optional<Place> overwritten_input(const Node& node) const {
    if (!overwrites_base(node) || graph_.definition(storage_.buffer(node.result())) != nullptr) return std::nullopt;
    return written_by(node);
  }

  void add_call(const Node& node) {
    CallStep call{&node};
    for (const ValueId input : node.inputs)
      call.operands.push_back(input == graph::kNone ? Place{} : storage_.place(input));
    if (is_foreign(call)) std::ranges::copy(buffers_of(call), std::inserter(kept_, kept_.end()));
    timeline_.add(std::move(call), node.results);
  }

  void add_copy(const Node& node, const Place& to, ValueId from) {
    timeline_.add(CopyStep{to, storage_.place(from)}, {&to.buffer, 1}, overwritten_input(node));
  }

  void add_product(const Node& node) {
    const auto joint = joint_parts_.find(node.result());
    if (joint == joint_parts_.end()) {
      if (graph_.type(node.result()).numel() != 0) timeline_.add(FusedProduct(storage_, node));
    } else if (const std::vector<ValueId>& parts = joint->second; parts.front() == node.result()) {
      KernelStep kernel = joint_kernel(storage_, parts, catalogue_);
      for (const ValueId part : parts) kernel.nodes.push_back(graph_.definition(part));
      timeline_.add(std::move(kernel), parts);
    }
  }

  int data_needed_by(const Stage& stage) const {
    if (!graph_.scope || !graph_.scope->has_data()) return 0;
    sym::Exprs used = stage.indices;
    used.push_back(stage.size());
    for (const Access& access : stage.accesses) {
      used.push_back(access.address);
      const graph::Type& buffer = graph_.type(access.buffer);
      used.insert(used.end(), buffer.sizes.begin(), buffer.sizes.end());
      used.insert(used.end(), buffer.strides.begin(), buffer.strides.end());
    }
    int data = 0;
    for (const sym::Expr& expr : used) data = std::max(data, graph_.scope->stage_of(expr));
    return data;
  }

  void add_stages(const Node& node) {
    std::vector<Stage> stages = make_stages(storage_, node);
    if (overwrites_base(node) && std::ranges::any_of(stages, &Stage::overtakes_itself)) {
      for (const ValueId operand : std::span(node.inputs).subspan(1)) {
        if (storage_.is_stored(operand)) continue;
        storage_.store(operand);
        add_stages(*graph_.definition(operand));
      }
      stages = make_stages(storage_, node);
    }
    const auto journal = node.kind == Kind::Scatter ? journals_.find(node.result()) : journals_.end();
    if (journal != journals_.end()) timeline_.add(SaveStep{written_by(node), storage_.place(journal->second)}, {});
    for (Stage& stage : stages) {
      const int data = data_needed_by(stage);
      timeline_.add(std::move(stage), data, journal == journals_.end() ? overwritten_input(node) : std::nullopt);
    }
  }

  const graph::Graph& graph_;
  const Journals& journals_;
  const loops::Target& target_;
  Storage storage_;
  JointParts joint_parts_;
  kernels::Catalogue catalogue_;
  Timeline timeline_;
  /// The buffers that code from outside ATen may hold on to.
  std::unordered_set<ValueId> kept_;
};

}  // namespace

Schedule make_schedule(graph::Graph graph, const loops::Target& target) {
  for (const auto prepare : {recompute_distant, copy_parts, split_scatters, split_reductions, order_writes})
    graph = prepare(std::move(graph));
  InPlaceGraph in_place = write_in_place(graph);
  auto scheduled = std::make_unique<const graph::Graph>(std::move(in_place.graph));
  Schedule schedule = Scheduler(*scheduled, in_place.journals, target).finish();
  schedule.graph = std::move(scheduled);
  return schedule;
}

}  // namespace fusee::schedule
