#include "report/module.h"

#include <pybind11/stl.h>

#include "binding/bundle.h"
#include "binding/function_type.h"
#include "binding/gil.h"
#include "explain/listing.h"
#include "explain/text.h"

namespace fusee::explain {
namespace {

using binding::bundle;
using binding::list_of;
using namespace pybind11::literals;

py::object describe_operator(const Operator& op) {
  return bundle("name"_a = op.name, "location"_a = op.location, "type"_a = op.type, "operands"_a = op.operands,
                "inputs"_a = op.inputs, "is_returned"_a = op.is_returned);
}

py::object describe_step(const Step& step) {
  return bundle("operators"_a = list_of(step.operators, describe_operator), "kernel"_a = step.kernel,
                "reason"_a = step.reason);
}

py::object describe_kernel(const Kernel& kernel) {
  Listing listing;
  binding::without_gil([&] { listing = list_code(kernel); });
  const Timing timing = kernel.timing.value_or(Timing());
  return bundle("name"_a = kernel.name, "runs"_a = kernel.runs, "operators"_a = kernel.operators,
                "locations"_a = join_locations(kernel.locations), "type"_a = kernel.type, "bytes"_a = kernel.bytes,
                "flops"_a = kernel.flops, "seconds"_a = kernel.total_seconds(),
                "time"_a = spell_time(kernel, kernel.runs), "time_of_run"_a = spell_time(kernel, 1),
                "share"_a = timing.share, "limit"_a = spell_share(kernel), "loops"_a = listing.loops,
                "assembly"_a = listing.assembly);
}

py::object describe_program(const Program& program) {
  return bundle("heading"_a = heading(program), "reason"_a = program.reason,
                "steps"_a = list_of(program.steps, describe_step),
                "kernels"_a = list_of(program.kernels, describe_kernel));
}

py::object describe_trace(const Trace& trace) {
  return bundle("heading"_a = heading(trace), "reason"_a = trace.reason, "notes"_a = trace.notes,
                "programs"_a = list_of(trace.programs, describe_program));
}

py::object describe_report(const Report& report) {
  return state::checked(binding::translate_errors([&] {
    return bundle("name"_a = report.name, "summary"_a = summarise(report),
                  "traces"_a = list_of(report.traces, describe_trace), "eager_calls"_a = tell_eager_calls(report),
                  "machine"_a = report.machine);
  }));
}

py::object report_on(py::handle compiled) {
  return state::checked(binding::translate_errors([&] {
    const api::Function& function = binding::FunctionObject::body_of(compiled.ptr()).function;
    Report report;
    binding::without_gil([&] { report = make_report(function); });
    return py::cast(std::move(report));
  }));
}

}  // namespace

void add_to(py::module_& module) {
  py::class_<Report>(module, "Report").def("__str__", print).def("describe", describe_report);
  module.def("report_on", report_on);
}

}  // namespace fusee::explain
