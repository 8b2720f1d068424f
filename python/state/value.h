// Plain values: immutable objects that hold nothing mutable, so that any equal one will do in their place.
#pragma once

#include "state/cpython.h"

namespace fusee::state {

/// None, numbers (NumPy's too), strings, bytes, ranges, dtypes, devices, and tuples, sizes and slices of those.
bool is_value(PyObject* object);

/// Whether both are values of one type with the same bits: NaN equals itself, -0.0 is not 0.0, and 1 is not True.
bool equal_values(PyObject* a, PyObject* b);

/// Whether one can stand for the other: they are the same object, both null, or equal values.
inline bool interchangeable(PyObject* a, PyObject* b) { return a == b || (a && b && equal_values(a, b)); }

}  // namespace fusee::state
