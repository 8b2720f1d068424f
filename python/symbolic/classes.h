// The classes of symbols. PyTorch takes them for its SymInt, SymFloat and SymBool, and Python code for the plain
// numbers that they stand for. They derive from no plain number, whose value code written in C would read unguarded.
#pragma once

#include "state/cpython.h"
#include "sym/number.h"

namespace fusee::symbolic {

/// The class that stands for `plain`, made on first use.
PyTypeObject* symbol_class_for(PyTypeObject* plain, sym::Number::Kind kind);
/// The inverse. Null for any other class.
PyTypeObject* plain_type_of(PyTypeObject* type);

/// Turns a symbol, in place, into an instance of a subclass of float or int that equals `value`. PyTorch passes a
/// symbol to an operator as a placeholder, which means nothing once no trace runs.
void retire(py::handle symbol, py::handle value);
/// For an instance of a class that `plain_type_of` knows.
inline bool is_retired(py::handle symbol) { return PyFloat_Check(symbol.ptr()) || PyLong_Check(symbol.ptr()); }

}  // namespace fusee::symbolic
