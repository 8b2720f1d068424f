#include "state/value.h"

#include <torch/csrc/Device.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/Layout.h>
#include <torch/csrc/MemoryFormat.h>
#include <torch/csrc/Size.h>

#include <algorithm>
#include <bit>
#include <span>

namespace fusee::state {
namespace {

bool is_value_tuple(PyObject* object) { return PyTuple_CheckExact(object) || THPSize_Check(object); }

/// By name, so that NumPy is neither imported nor needed.
bool is_numpy_number(PyObject* object) {
  if (is_python_class(Py_TYPE(object))) return false;
  for (PyTypeObject* type = Py_TYPE(object); type; type = type->tp_base) {
    const std::string_view name = type->tp_name;
    if (name == "numpy.number" || name == "numpy.bool" || name == "numpy.bool_") return true;
  }
  return false;
}

/// The types whose `==`, within the type, tells all their values apart.
bool is_exactly_comparable(PyObject* object) {
  return PyLong_CheckExact(object) || PyUnicode_CheckExact(object) || PyBytes_CheckExact(object) ||
         THPDevice_Check(object);
}

bool is_singleton(PyObject* object) {
  return object == Py_None || PyBool_Check(object) || object == Py_Ellipsis || object == Py_NotImplemented ||
         THPDtype_Check(object) || THPLayout_Check(object) || THPMemoryFormat_Check(object);
}

std::span<PyObject* const> elements_of(PyObject* object) {
  if (PySlice_Check(object)) return {&reinterpret_cast<PySliceObject*>(object)->start, 3};
  return {PySequence_Fast_ITEMS(object), static_cast<size_t>(PyTuple_GET_SIZE(object))};
}

bool equal_bits(double a, double b) { return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b); }

bool equal_after(PyObject* (*convert)(PyObject*), PyObject* a, PyObject* b) {
  return checked(convert(a)).equal(checked(convert(b)));
}

}  // namespace

bool is_value(PyObject* object) {
  if (is_value_tuple(object) || PySlice_Check(object)) return std::ranges::all_of(elements_of(object), is_value);
  return is_singleton(object) || is_exactly_comparable(object) || PyFloat_CheckExact(object) ||
         PyComplex_CheckExact(object) || PyRange_Check(object) || is_numpy_number(object);
}

bool equal_values(PyObject* a, PyObject* b) {
  if (Py_TYPE(a) != Py_TYPE(b)) return false;
  if (PyFloat_CheckExact(a)) return equal_bits(PyFloat_AS_DOUBLE(a), PyFloat_AS_DOUBLE(b));
  if (is_exactly_comparable(a)) return py::handle(a).equal(py::handle(b));
  if (is_value_tuple(a) || PySlice_Check(a)) return std::ranges::equal(elements_of(a), elements_of(b), interchangeable);
  if (PyComplex_CheckExact(a)) {
    return equal_bits(PyComplex_RealAsDouble(a), PyComplex_RealAsDouble(b)) &&
           equal_bits(PyComplex_ImagAsDouble(a), PyComplex_ImagAsDouble(b));
  }
  if (PyRange_Check(a)) return equal_after(PyObject_Repr, a, b);  // Empty ranges are equal whatever their bounds.
  return is_numpy_number(a) && equal_after(PyBytes_FromObject, a, b);
}

}  // namespace fusee::state
