#include <pybind11/stl.h>

#include "binding/callable.h"
#include "state/anatomy.h"

PYBIND11_MODULE(_core, module) {
  using fusee::Stats;
  namespace binding = fusee::binding;

  fusee::state::load_known_types();

  module.attr("Error") = binding::error_class();
  module.attr("EagerWarning") = binding::eager_warning_class();
  module.attr("Function") = binding::make_function_type();
  module.attr("Graph") = binding::make_graph_type();

  py::class_<Stats>(module, "Stats", "How a compiled function's calls were answered. Each counts once.")
      .def_readonly("traces", &Stats::traces)
      .def_readonly("compiled_calls", &Stats::compiled_calls)
      .def_readonly("eager_calls", &Stats::eager_calls)
      .def_readonly("kernels", &Stats::kernels)
      .def_readonly("aten_ops", &Stats::aten_ops)
      .def("__repr__", [](const Stats& stats) {
        return py::str("Stats(traces={}, compiled_calls={}, eager_calls={}, kernels={}, aten_ops={})")
            .format(stats.traces, stats.compiled_calls, stats.eager_calls, stats.kernels, stats.aten_ops);
      });
}
