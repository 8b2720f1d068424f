#include "schedule/schedule.h"

#include <c10/util/overloaded.h>

#include <algorithm>
#include <sstream>

namespace fusee::schedule {

namespace {

/// Visits each place where a step, which may be const, names a buffer or kNone.
template <class AnyStep, class Visit>
void for_each_name(AnyStep& step, Visit visit) {
  if (auto* kernel = std::get_if<KernelStep>(&step))
    std::ranges::for_each(kernel->nest.buffers, visit, &loops::Buffer::tag);
  if (auto* call = std::get_if<CallStep>(&step)) std::ranges::for_each(call->operands, visit, &Place::buffer);
  if (auto* read = std::get_if<ReadStep>(&step)) visit(read->place.buffer);
  if (auto* copy = std::get_if<CopyStep>(&step)) {
    visit(copy->to.buffer);
    visit(copy->from.buffer);
  }
  if (auto* save = std::get_if<SaveStep>(&step)) {
    visit(save->place.buffer);
    visit(save->addresses.buffer);
  }
}

}  // namespace

std::vector<graph::ValueId> buffers_of(const Step& step) {
  const auto* call = std::get_if<CallStep>(&step);
  std::vector<graph::ValueId> buffers = call != nullptr ? call->node->results : std::vector<graph::ValueId>();
  for_each_name(step, [&](graph::ValueId buffer) { buffers.push_back(buffer); });
  std::erase(buffers, graph::kNone);
  return buffers;
}

void rename_buffers(Step& step, c10::function_ref<graph::ValueId(graph::ValueId)> name_of) {
  for_each_name(step, [&](graph::ValueId& buffer) { buffer = name_of(buffer); });
}

std::vector<int> data_of(const Step& step) {
  std::vector<int> data;
  if (const auto* read = std::get_if<ReadStep>(&step)) data.push_back(read->parameter);
  if (const auto* call = std::get_if<CallStep>(&step)) {
    for (const graph::Binding& binding : call->node->call->bindings) data.push_back(binding.parameter);
  }
  return data;
}

bool may_stop(const Step& step) {
  const auto* kernel = std::get_if<KernelStep>(&step);
  return kernel != nullptr ? kernel->nest.raises_flags()
                           : std::holds_alternative<CallStep>(step) || std::holds_alternative<ReadStep>(step);
}

bool is_foreign(const Step& step) {
  const auto* call = std::get_if<CallStep>(&step);
  return call != nullptr && call->node->call->op.operator_name().getNamespace() != "aten";
}

std::string print(const Schedule& schedule, bool with_loops) {
  std::ostringstream out;
  for (const Step& step : schedule.steps) {
    std::visit(c10::overloaded(
                   [&](const KernelStep& kernel) {
                     out << "kernel (cost " << static_cast<int64_t>(kernel.cost) << ", " << kernel.nest.tasks()
                         << " tasks" << (kernel.joins_previous ? ", with the last)" : ")");
                   },
                   [&](const CallStep& call) { out << "call " << call.node->call->op.operator_name(); },
                   [&](const ReadStep& read) { out << "read p" << read.parameter; },
                   [&](const CopyStep&) { out << "copy"; }, [&](const SaveStep&) { out << "save"; }),
               step);
    for (const graph::ValueId buffer : buffers_of(step)) out << " %" << buffer;
    out << '\n';
    if (const auto* kernel = std::get_if<KernelStep>(&step); kernel != nullptr && with_loops)
      out << print(kernel->nest);
  }
  return out.str();
}

}  // namespace fusee::schedule
