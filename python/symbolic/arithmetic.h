// Arithmetic on symbols, with the values, the types and the exceptions that their plain numbers would give. What the
// scope cannot compute is pinned, and left to Python or NumPy.
#pragma once

#include <span>

#include "state/cpython.h"
#include "sym/function.h"

namespace fusee::symbolic {

struct Operator {
  const char* name;   ///< As in its special method.
  const char* ufunc;  ///< NumPy's name for it.
  sym::Function function;
  binaryfunc plain;
  /// Whether `function` takes the operands the other way round.
  bool is_mirrored = false;

  bool is_comparison() const { return function >= sym::Function::Eq && function <= sym::Function::Le; }
};

std::span<const Operator> binary_operators();
const Operator* operator_named(std::string_view name);

/// One operand is a symbol. These give NotImplemented if the other is a tensor, or no number.
py::object operate(const Operator& op, py::handle a, py::handle b);
py::object divide_with_remainder(py::handle a, py::handle b);
/// For Neg and Abs.
py::object operate(sym::Function function, unaryfunc plain, py::handle symbol);

// These give null where the caller must pin the operands and compute.

/// A function that gives one of Python's own numbers whatever it takes, as those of `math` do.
py::object try_function(sym::Function function, std::span<PyObject* const> operands);
/// Min or Max, of any number of operands.
py::object try_extreme(sym::Function function, std::span<PyObject* const> operands);
py::object try_ufunc(py::handle ufunc, std::span<PyObject* const> operands);

/// Of a tuple or a list.
inline std::span<PyObject* const> items_of(py::handle sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()), static_cast<size_t>(Py_SIZE(sequence.ptr()))};
}

}  // namespace fusee::symbolic
