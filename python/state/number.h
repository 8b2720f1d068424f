// Python's and NumPy's numbers, as the words that the core computes with.
#pragma once

#include <optional>

#include "runtime/tensors.h"
#include "state/cpython.h"
#include "sym/number.h"

namespace fusee::state {

/// For bool, int and float, and NumPy's int32, int64, float32 and float64. Not for their subclasses.
std::optional<sym::Number::Kind> kind_of(PyTypeObject* type);
/// Nothing unless its type has a kind and it fits in 64 bits.
std::optional<sym::Number> constant_of(PyObject* object);

/// Python's own type for a kind.
PyTypeObject* type_for(sym::Number::Kind kind);
py::object make_number(PyTypeObject* type, sym::Number::Kind kind, int64_t word);

/// A *stencil* is a value with types in the place of the numbers that may change, such as `(float, 3)`. Tells whether
/// `value`, which may be null, fits it, and appends those numbers.
bool read_numbers(PyObject* stencil, PyObject* value, runtime::Words& numbers);

}  // namespace fusee::state
