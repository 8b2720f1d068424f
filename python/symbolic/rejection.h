// Code that was not written for symbols raises when it meets one.
#pragma once

#include "state/cpython.h"

namespace fusee::symbolic {

/// Whether its text names a symbol's class, or PyTorch's symbolic sizes.
bool is_rejection(const py::error_already_set& error);

/// Guards the geometry of a tensor, or of those in a list or a tuple, which is constant from then on.
void pin_sizes(py::handle object);

}  // namespace fusee::symbolic
