#include "schedule/schedule.h"

#include <c10/util/overloaded.h>

#include <sstream>

namespace fusee::schedule {

std::vector<graph::ValueId> buffers_of(const Step& step) {
  std::vector<graph::ValueId> buffers;
  std::visit(c10::overloaded(
                 [&](const KernelStep& kernel) {
                   for (const loops::Buffer& buffer : kernel.nest.buffers) buffers.push_back(buffer.tag);
                 },
                 [&](const CallStep& call) {
                   buffers = call.node->results;
                   for (const Place& operand : call.operands) buffers.push_back(operand.buffer);
                 },
                 [&](const CopyStep& copy) { buffers = {copy.to.buffer, copy.from.buffer}; },
                 [&](const ReadStep& read) { buffers = {read.place.buffer}; },
                 [&](const SaveStep& save) { buffers = {save.place.buffer, save.addresses.buffer}; }),
             step);
  std::erase(buffers, graph::kNone);
  return buffers;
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

std::string print(const Schedule& schedule, bool with_loops) {
  std::ostringstream out;
  for (const Step& step : schedule.steps) {
    std::visit(c10::overloaded(
                   [&](const KernelStep& kernel) {
                     out << "kernel (cost " << static_cast<int64_t>(kernel.cost) << ", " << kernel.nest.tasks()
                         << " tasks)";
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
