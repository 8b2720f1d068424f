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

/// Turns a float symbol into an instance of a subclass of float, in place. PyTorch passes a SymFloat to an operator as
/// a NaN that only a tracer can read, so none may outlive its trace.
void retire(py::handle symbol, double value);

/// Gives `torch._C._SymNode` the methods that PyTorch expects of a node in Python, and has not bound.
void complete_node_class();

}  // namespace fusee::symbolic
