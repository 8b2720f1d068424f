#include "state/number.h"

#include "state/value.h"

namespace fusee::state {
namespace {

using Kind = sym::Number::Kind;

std::optional<int64_t> word_of(PyObject* number, Kind kind) {
  if (kind == Kind::Float) return std::bit_cast<int64_t>(PyFloat_AsDouble(number));
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
  return overflow == 0 ? std::optional(value) : std::nullopt;
}

}  // namespace

std::optional<Kind> kind_of(PyTypeObject* type) {
  if (type == &PyFloat_Type) return Kind::Float;
  if (type == &PyLong_Type) return Kind::Int;
  if (type == &PyBool_Type) return Kind::Bool;
  // By name, so that NumPy is neither imported nor needed.
  const std::string_view name = type->tp_name;
  if (name == "numpy.float64" || name == "numpy.float32") return Kind::Float;
  if (name == "numpy.int64" || name == "numpy.int32") return Kind::Int;
  return std::nullopt;
}

std::optional<sym::Number> constant_of(PyObject* object) {
  const std::optional<Kind> kind = kind_of(Py_TYPE(object));
  const std::optional<int64_t> word = kind ? word_of(object, *kind) : std::nullopt;
  if (!kind || !word) return std::nullopt;
  return sym::Number(*kind, *word);
}

PyTypeObject* type_for(Kind kind) {
  return kind == Kind::Float ? &PyFloat_Type : (kind == Kind::Int ? &PyLong_Type : &PyBool_Type);
}

py::object make_number(PyTypeObject* type, Kind kind, int64_t word) {
  const py::object number =
      checked(kind == Kind::Float ? PyFloat_FromDouble(std::bit_cast<double>(word)) : PyLong_FromLongLong(word));
  return Py_TYPE(number.ptr()) == type ? number : checked(PyObject_CallOneArg(as_object(type), number.ptr()));
}

bool read_numbers(PyObject* stencil, PyObject* value, runtime::Words& numbers) {
  if (!value) return false;
  if (stencil == as_object(Py_TYPE(value))) {
    const std::optional<Kind> kind = kind_of(Py_TYPE(value));
    const std::optional<int64_t> word = kind ? word_of(value, *kind) : std::nullopt;
    if (word) numbers.push_back(*word);
    return word.has_value();
  }
  if (!PyTuple_Check(stencil)) return !PyType_Check(stencil) && interchangeable(stencil, value);
  if (Py_TYPE(stencil) != Py_TYPE(value) || PyTuple_GET_SIZE(stencil) != PyTuple_GET_SIZE(value)) return false;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(stencil); ++i) {
    if (!read_numbers(PyTuple_GET_ITEM(stencil, i), PyTuple_GET_ITEM(value, i), numbers)) return false;
  }
  return true;
}

}  // namespace fusee::state
