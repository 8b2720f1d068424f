// A trace as plain Python data, from which fusee/_fx.py builds a torch.fx graph.
#pragma once

#include "api/traced.h"
#include "state/cpython.h"

namespace fusee::binding {

/// Nested namespaces that mirror `graph::Graph` and `runtime::Boundary`. Throws fusee::Error if the trace was refused.
py::object describe(const api::Traced& traced);

}  // namespace fusee::binding
