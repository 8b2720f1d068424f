// Everything that the state watch needs to know of CPython's internals, and all that differs between its versions.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <string_view>

namespace fusee {
namespace py = pybind11;
}

namespace fusee::state {

/// Owns the result of a C API call that returns a new reference, or throws the error that it set.
inline py::object checked(PyObject* result) {
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

/// Throws the error that a C API call set, if it returned a negative status.
inline void check(int status) {
  if (status < 0) throw py::error_already_set();
}

inline py::object borrowed(PyObject* object) { return py::reinterpret_borrow<py::object>(object); }
inline PyObject* as_object(PyTypeObject* type) { return reinterpret_cast<PyObject*>(type); }

/// The text of a string, valid while it lives. Empty for anything else, null included.
std::string_view text_of(PyObject* object);

/// Where an object keeps the pointer to its `__dict__`, which is null until it has one. Null if it can have none.
inline PyObject** dict_slot(PyObject* object) { return _PyObject_GetDictPtr(object); }

/// A number that changes with each write to a dict, and that no other dict ever has. Null where CPython keeps none.
inline const uint64_t* dict_version([[maybe_unused]] PyObject* dict) {
#if PY_VERSION_HEX < 0x030D0000
  // It follows `ma_used`. Naming it is deprecated in 3.12.
  return reinterpret_cast<const uint64_t*>(&reinterpret_cast<PyDictObject*>(dict)->ma_used + 1);
#else
  return nullptr;
#endif
}

/// A number that changes when an OrderedDict is reordered, which its version does not.
const size_t* order_version(PyObject* ordered_dict);

/// The caller of a running frame, which keeps it alive. Null if it has none.
inline PyFrameObject* frame_below(PyFrameObject* frame) {
  PyFrameObject* below = PyFrame_GetBack(frame);
  Py_XDECREF(below);
  return below;
}

/// The key that was added last, or null.
PyObject* last_key(PyObject* dict);

/// Whether a class statement made the type, so that its instances add only a `__dict__` and `__slots__` to its base's.
bool is_python_class(PyTypeObject* type);

enum class NameUse : uint8_t { None, Global, Attribute, Import };

/// What an instruction does with the name at `index` in its code's `co_names`.
struct NameOperand {
  NameUse use = NameUse::None;
  int index = 0;
};

NameOperand name_operand(int opcode, int argument);

}  // namespace fusee::state
