#include "symbolic/classes.h"

#include <torch/csrc/utils/python_symnode.h>

#include <algorithm>
#include <cstring>

#include "state/anatomy.h"
#include "symbolic/methods.h"

namespace fusee::symbolic {
namespace {

using Kind = sym::Number::Kind;

struct Class {
  PyTypeObject* type;
  PyTypeObject* plain;
};

/// The GIL guards it, and the classes are never freed. The first is not a retired symbol's.
std::vector<Class>& classes() {
  static std::vector<Class> classes;
  return classes;
}

PyTypeObject* find_class(py::handle base, PyTypeObject* plain) {
  const auto found = std::ranges::find_if(classes(), [&](const Class& known) {
    return known.plain == plain && state::as_object(known.type->tp_base) == base.ptr();
  });
  return found == classes().end() ? nullptr : found->type;
}

/// `isinstance` believes `__class__`.
PyTypeObject* make_class(py::handle base, PyTypeObject* plain, const py::tuple& slots) {
  const py::dict body(py::arg("__module__") = state::kSymbolModule, py::arg("__slots__") = slots,
                      py::arg("__class__") = py::handle(state::as_object(plain)));
  py::object type = py::handle(state::as_object(&PyType_Type))(base.attr("__name__"), py::make_tuple(base), body);
  return reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

py::handle torch_class_for(Kind kind) {
  if (kind == Kind::Float) return torch::get_symfloat_class();
  return kind == Kind::Int ? torch::get_symint_class() : torch::get_symbool_class();
}

void change_class(PyObject* object, PyTypeObject* type) {
  PyTypeObject* before = Py_TYPE(object);
  Py_INCREF(type);
  Py_SET_TYPE(object, type);
  Py_DECREF(before);
}

/// It was allocated as a symbol, and so must be freed as one. All their classes have one layout.
void deallocate_retired(PyObject* object) {
  PyTypeObject* type = classes().front().type;
  std::memset(object + 1, 0, type->tp_basicsize - sizeof(PyObject));
  change_class(object, type);
  type->tp_dealloc(object);
}

PyTypeObject* retired_class_for(PyTypeObject* plain) {
  if (PyTypeObject* known = find_class(state::as_object(plain), plain)) return known;
  PyTypeObject* type = make_class(state::as_object(plain), plain, py::tuple());
  type->tp_dealloc = deallocate_retired;
  type->tp_new = nullptr;
  define_pickling(state::as_object(type), state::as_object(plain));
  return classes().emplace_back(Class{type, plain}).type;
}

}  // namespace

PyTypeObject* symbol_class_for(PyTypeObject* plain, Kind kind) {
  if (PyTypeObject* known = find_class(torch_class_for(kind), plain)) return known;
  // The slots stay empty. They make room for `retire` to write an int of 64 bits.
  PyTypeObject* type = make_class(torch_class_for(kind), plain, py::make_tuple("_size", "_digits", "_more_digits"));
  define_methods(state::as_object(type), state::as_object(plain), kind);
  return classes().emplace_back(Class{type, plain}).type;
}

PyTypeObject* plain_type_of(PyTypeObject* type) {
  const auto found = std::ranges::find(classes(), type, &Class::type);
  return found == classes().end() ? nullptr : found->plain;
}

void retire(py::handle symbol, py::handle value) {
  // The value may take the place of the list of weak references, which no plain number has.
  if (py::module_::import("_weakref").attr("getweakrefcount")(symbol).cast<int>() > 0) return;
  PyTypeObject* type = retired_class_for(Py_TYPE(value.ptr()));
  std::memcpy(symbol.ptr() + 1, value.ptr() + 1, value.attr("__sizeof__")().cast<size_t>() - sizeof(PyObject));
  change_class(symbol.ptr(), type);
}

}  // namespace fusee::symbolic
