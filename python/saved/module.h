#pragma once

#include "state/cpython.h"

namespace fusee::saved {

/// `save` and `Loaded`: see _core.pyi.
void add_to(py::module_& module);

}  // namespace fusee::saved
