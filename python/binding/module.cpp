#include <pybind11/stl.h>

#include "binding/callable.h"
#include "binding/process.h"
#include "report/module.h"
#include "saved/module.h"
#include "state/anatomy.h"
#include "subclasses/flattened.h"
#include "symbolic/methods.h"
#include "symbolic/patches.h"

PYBIND11_MODULE(_core, module) {
  using fusee::Stats;
  namespace binding = fusee::binding;

  fusee::state::load_known_types();
  fusee::symbolic::complete_node_class();
  fusee::symbolic::intercept_builtins();
  fusee::symbolic::intercept_torch();
  fusee::subclasses::add_family();
  binding::join_interpreter();

  module.attr("Error") = binding::error_class();
  module.attr("EagerWarning") = binding::eager_warning_class();
  module.attr("Function") = binding::make_function_type();
  module.attr("Graph") = binding::make_graph_type();

  py::class_<Stats>(module, "Stats", "How a compiled function's calls were answered. Each counts once.")
      .def_readonly("traces", &Stats::traces)
      .def_readonly("compiled_calls", &Stats::compiled_calls)
      .def_readonly("eager_calls", &Stats::eager_calls)
      .def_readonly("programs", &Stats::programs)
      .def_readonly("kernels", &Stats::kernels)
      .def_readonly("aten_ops", &Stats::aten_ops)
      .def("__repr__", [](const Stats& stats) {
        return py::str("Stats(traces={}, compiled_calls={}, eager_calls={}, programs={}, kernels={}, aten_ops={})")
            .format(stats.traces, stats.compiled_calls, stats.eager_calls, stats.programs, stats.kernels,
                    stats.aten_ops);
      });
  fusee::explain::add_to(module);
  fusee::saved::add_to(module);
}
