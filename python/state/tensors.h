// What is particular to tensors among Python's objects.
#pragma once

#include <torch/csrc/autograd/python_variable.h>

#include <array>

#include "state/parts.h"

namespace fusee::state {

/// Of any class. Unlike `isinstance`, this runs no Python.
inline bool is_tensor(PyObject* object) {
  return PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(THPVariableClass));
}

/// Whether its class has a `__torch_dispatch__`. What such a tensor holds is for its wrappers::Form to guard.
inline bool is_wrapper_tensor(PyObject* object) {
  return is_tensor(object) && THPVariable_Unpack(object).key_set().has(c10::DispatchKey::Python);
}

/// Whether PyTorch puts an attribute of this name on tensors as a note to itself, at no set time.
bool is_torch_note(PyObject* name);

/// Where a tensor keeps its dicts of hooks. They are named after the method by which Python starts a backward pass,
/// which is all that reads them.
std::array<Slot, 2> hook_slots();

/// The tensor's Python object, which is made of this class if it has none yet.
py::object wrap_tensor(at::Tensor tensor, PyTypeObject* type);

}  // namespace fusee::state
