#include "state/parts.h"

#include <torch/csrc/Size.h>

#include "state/anatomy.h"

namespace fusee::state {
namespace {

py::handle native_class_of(PyObject* object) { return as_object(native_base(Py_TYPE(object))); }

/// The container keeps alive what its iterator yields.
template <typename Visit>
void iterate(PyObject* container, Visit visit) {
  const py::object iterator = checked(native_base(Py_TYPE(container))->tp_iter(container));
  for (py::handle item : iterator) visit(item.ptr());
}

void write_mapping(PyObject* mapping, bool ordered, std::span<PyObject* const> values) {
  if (PyDict_GET_SIZE(mapping) > 0) native_class_of(mapping).attr("clear")(py::handle(mapping));
  const auto set = ordered ? PyODict_SetItem : PyDict_SetItem;
  for (size_t i = 0; i < values.size(); i += 2) check(set(mapping, values[i], values[i + 1]));
}

void write_attribute(PyObject* owner, PyObject* name, PyObject* value) {
  // Lookups on a class are cached, and its special methods fill slots.
  if (PyType_Check(owner)) return check(PyType_Type.tp_setattro(owner, name, value));
  const py::object dict = PyDict_CheckExact(owner) ? borrowed(owner) : checked(PyObject_GenericGetDict(owner, nullptr));
  if (value) return check(PyDict_SetItem(dict.ptr(), name, value));
  if (PyDict_GetItem(dict.ptr(), name)) check(PyDict_DelItem(dict.ptr(), name));
}

}  // namespace

bool is_struct_sequence(PyTypeObject* type) {
  return type->tp_base == &PyTuple_Type && !is_python_class(type) && py::hasattr(as_object(type), "n_sequence_fields");
}

Py_ssize_t count_items(PyObject* container, Items items) {
  switch (items) {
    case Items::None: return 0;
    case Items::Tuple:
    case Items::List:
    case Items::Deque: return Py_SIZE(container);
    case Items::Dict:
    case Items::OrderedDict: return 2 * PyDict_GET_SIZE(container);
    case Items::Set: return PySet_GET_SIZE(container);
  }
  return 0;
}

std::span<PyObject* const> read_items(PyObject* container, Items items, Objects& scratch) {
  const size_t count = count_items(container, items);
  if (count == 0) return {};
  if (items == Items::Tuple || items == Items::List) return {PySequence_Fast_ITEMS(container), count};

  scratch.clear();
  if (items == Items::Dict) {
    Py_ssize_t position = 0;
    for (PyObject *key = nullptr, *value = nullptr; PyDict_Next(container, &position, &key, &value);) {
      scratch.append({key, value});
    }
  } else if (items == Items::OrderedDict) {
    iterate(container, [&](PyObject* key) { scratch.append({key, PyDict_GetItem(container, key)}); });
  } else {
    iterate(container, [&](PyObject* item) { scratch.push_back(item); });
  }
  return scratch;
}

void write_items(PyObject* container, Items items, std::span<PyObject* const> values) {
  if (is_mapping(items)) return write_mapping(container, items == Items::OrderedDict, values);
  const py::object tuple = make_tuple(&PyTuple_Type, values);
  if (items == Items::List) return check(PyList_SetSlice(container, 0, PY_SSIZE_T_MAX, tuple.ptr()));
  const py::handle native = native_class_of(container);
  native.attr("clear")(py::handle(container));
  native.attr(items == Items::Set ? "update" : "extend")(py::handle(container), tuple);
}

PyObject* read_item(PyObject* container, Items items, Py_ssize_t position) {
  Objects scratch;
  const auto all = read_items(container, items, scratch);
  return position < std::ssize(all) ? all[position] : nullptr;
}

void write_item(PyObject* container, Items items, Py_ssize_t position, PyObject* value) {
  if (is_mapping(items)) return check(PyDict_SetItem(container, read_item(container, items, position - 1), value));
  if (items != Items::Tuple) {
    return check(native_base(Py_TYPE(container))->tp_as_sequence->sq_ass_item(container, position, value));
  }
  Py_DECREF(std::exchange(PySequence_Fast_ITEMS(container)[position], Py_NewRef(value)));
}

PyObject* attributes_of(PyObject* owner) {
  if (PyDict_CheckExact(owner)) return owner;
  PyObject** slot = dict_slot(owner);
  return slot ? *slot : nullptr;
}

PyObject* read_slot(PyObject* owner, const Slot& slot) {
  if (slot.place == Place::Member) return *member_of(owner, slot);
  PyObject* dict = attributes_of(owner);
  return dict ? PyDict_GetItem(dict, slot.name) : nullptr;
}

void write_slot(PyObject* owner, const Slot& slot, PyObject* value) {
  if (slot.place == Place::Attribute) return write_attribute(owner, slot.name, value);
  Py_XDECREF(std::exchange(*member_of(owner, slot), Py_XNewRef(value)));
}

py::object make_tuple(PyTypeObject* type, std::span<PyObject* const> values) {
  const auto size = static_cast<Py_ssize_t>(values.size());
  const bool is_plain = type == &THPSizeType || is_python_class(type);
  py::object tuple = checked(type == &PyTuple_Type ? PyTuple_New(size)
                             : is_plain            ? type->tp_alloc(type, size)
                                                   : PyStructSequence_New(type));
  for (Py_ssize_t i = 0; i < size; ++i) PyTuple_SET_ITEM(tuple.ptr(), i, Py_NewRef(values[i]));
  return tuple;
}

}  // namespace fusee::state
