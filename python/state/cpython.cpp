#include "state/cpython.h"

#include <opcode.h>

namespace fusee::state {

std::string_view text_of(PyObject* object) {
  if (!object || !PyUnicode_Check(object)) return {};
  Py_ssize_t size = 0;
  if (const char* text = PyUnicode_AsUTF8AndSize(object, &size)) return {text, static_cast<size_t>(size)};
  PyErr_Clear();  // A lone surrogate, which is in no name.
  return {};
}

const size_t* order_version(PyObject* ordered_dict) {
  // `od_state` is private, and stands just before the instance's `__dict__`.
  return reinterpret_cast<const size_t*>(reinterpret_cast<char*>(ordered_dict) + PyODict_Type.tp_dictoffset) - 1;
}

PyObject* last_key(PyObject* dict) {
  // Positions count deleted entries too, so the last key is at this one or beyond.
  Py_ssize_t position = PyDict_GET_SIZE(dict) - 1;
  PyObject* last = nullptr;
  for (PyObject* key = nullptr; PyDict_Next(dict, &position, &key, nullptr);) last = key;
  return last;
}

bool is_python_class(PyTypeObject* type) {
  static const traverseproc kTraverse = [] {
    py::object sample = py::handle(as_object(&PyType_Type))("Sample", py::tuple(), py::dict());
    return reinterpret_cast<PyTypeObject*>(sample.ptr())->tp_traverse;
  }();
  return type->tp_traverse == kTraverse;
}

NameOperand name_operand(int opcode, int argument) {
  switch (opcode) {
    case LOAD_GLOBAL: return {NameUse::Global, argument >> 1};
    case LOAD_NAME:
    case STORE_GLOBAL:
    case DELETE_GLOBAL: return {NameUse::Global, argument};
#if PY_VERSION_HEX < 0x030C0000
    case LOAD_ATTR:
    case LOAD_METHOD:
#else
    case LOAD_ATTR: return {NameUse::Attribute, argument >> 1};
    case LOAD_SUPER_ATTR: return {NameUse::Attribute, argument >> 2};
#endif
    case STORE_ATTR:
    case DELETE_ATTR:
    case IMPORT_FROM: return {NameUse::Attribute, argument};
    case IMPORT_NAME: return {NameUse::Import, argument};
    default: return {};
  }
}

}  // namespace fusee::state
