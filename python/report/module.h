#pragma once

#include "state/cpython.h"

namespace fusee::explain {

/// `Report`: see _core.pyi.
void add_to(py::module_& module);

}  // namespace fusee::explain
