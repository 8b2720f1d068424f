// Two things that PyTorch does by reading a symbol's value, done by operators that take it as it is.
// A subclass or a mode that might override the original call gets that call.
#pragma once

#include "symbolic/patches.h"

namespace fusee::symbolic {

/// A subscript, `tensor[index]`.
struct Subscript {
  py::object tensor;
  py::object index;
};

/// An equivalent subscript whose symbolic ints have been applied by `select`, or else the same.
Subscript select_symbols(PyObject* tensor, PyObject* index);

/// `torch.tensor` or `torch.as_tensor` of a symbol, or of a short list with some. Null for any other call.
py::object try_make_tensor(const NativeCall& call);

}  // namespace fusee::symbolic
