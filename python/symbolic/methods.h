// The methods of symbols.
#pragma once

#include "state/cpython.h"
#include "sym/number.h"

namespace fusee::symbolic {

/// Makes the instances of `type` behave as those of `plain`, and as PyTorch's and NumPy's functions expect.
void define_methods(py::handle type, py::handle plain, sym::Number::Kind kind);
/// That part of it alone by which they are pickled as instances of `plain`.
void define_pickling(py::handle type, py::handle plain);

/// Gives `torch._C._SymNode` the methods that PyTorch expects of a node in Python, and has not bound.
void complete_node_class();

}  // namespace fusee::symbolic
