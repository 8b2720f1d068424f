#include "saved/values.h"

#include <fusee/error.h>
#include <torch/csrc/Device.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/DynamicTypes.h>

#include "state/number.h"
#include "state/tensors.h"
#include "state/value.h"

namespace fusee::saved {
namespace {

using Kind = Value::Kind;

std::string text_from(py::handle string, const std::string& name) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (text) return {text, static_cast<size_t>(size)};
  PyErr_Clear();
  throw Error(name + " has a string that is not Unicode");
}

Value convert(py::handle handle, const std::string& name, int depth);

Value convert_container(py::handle container, const std::string& name, int depth) {
  require_room(depth, name);
  std::vector<Value> items;
  std::vector<Value> keys;
  const bool is_dict = PyDict_Check(container.ptr());
  for (const py::handle item : container) {
    if (is_dict) keys.push_back(convert(item, name, depth + 1));
    items.push_back(convert(is_dict ? py::object(container[item]) : state::borrowed(item.ptr()), name, depth + 1));
  }
  return {is_dict ? Kind::Dict : (PyList_Check(container.ptr()) ? Kind::List : Kind::Tuple), std::move(items),
          std::move(keys)};
}

Value convert(py::handle handle, const std::string& name, int depth) {
  PyObject* object = handle.ptr();
  if (state::is_tensor(object)) {
    require_plain_class(Py_TYPE(object), name);
    return THPVariable_Unpack(object);
  }
  if (const std::optional<sym::Number> number = state::constant_of(object))
    return store::outline_of(*number, 0).constant;
  if (handle.is_none()) return {};
  if (PyUnicode_Check(object)) return text_from(handle, name);
  if (THPDtype_Check(object)) return reinterpret_cast<THPDtype*>(object)->scalar_type;
  if (THPDevice_Check(object)) return reinterpret_cast<THPDevice*>(object)->device;
  if (PyTuple_Check(object) || PyList_Check(object) || PyDict_Check(object))
    return convert_container(handle, name, depth);
  if (PyLong_CheckExact(object)) throw Error(name + " has an int of more than 64 bits");
  // NumPy's rarer scalars.
  if (state::is_value(object) && py::hasattr(handle, "item")) {
    const py::object plain = handle.attr("item")();
    if (Py_TYPE(plain.ptr()) != Py_TYPE(object)) return convert(plain, name, depth);
  }
  reject_class(Py_TYPE(object), name);
}

py::list list_of(const std::vector<Value>& values) {
  py::list list;
  for (const Value& value : values) list.append(to_python(value));
  return list;
}

py::object container_to_python(const Value& value) {
  py::list items = list_of(value.items());
  if (value.kind() == Kind::List) return items;
  if (value.kind() == Kind::Tuple && value.keys().empty()) return py::tuple(items);
  const py::tuple keys(list_of(value.keys()));
  if (value.kind() == Kind::Tuple) return py::module_::import("fusee._records").attr("named_tuple")(keys, items);
  py::object dict = value.kind() == Kind::Dict ? py::dict() : py::module_::import("fusee._records").attr("Record")();
  for (size_t i = 0; i < keys.size(); ++i) dict[keys[i]] = items[i];
  return dict;
}

}  // namespace

Value to_value(py::handle object, const std::string& name) { return convert(object, name, 1); }

py::object to_python(const Value& value) {
  switch (value.kind()) {
    case Kind::None: return py::none();
    case Kind::Bool: return py::bool_(value.to_bool());
    case Kind::Int: return py::int_(value.to_int());
    case Kind::Float: return py::float_(value.to_float());
    case Kind::String: return py::str(value.text());
    case Kind::Dtype: return state::borrowed(reinterpret_cast<PyObject*>(torch::getTHPDtype(value.dtype())));
    case Kind::Device: return state::checked(THPDevice_New(value.device()));
    case Kind::Tensor: return state::checked(THPVariable_Wrap(value.tensor()));
    default: return container_to_python(value);
  }
}

store::Outline outline_constant(py::handle object, const std::string& name) {
  runtime::Tensors none;
  return store::outline_of(object ? to_value(object, name) : Value(), none);
}

std::optional<Kind> kind_of(state::Items items) {
  if (state::is_mapping(items)) return Kind::Dict;
  if (items == state::Items::List) return Kind::List;
  return items == state::Items::Tuple ? std::optional(Kind::Tuple) : std::nullopt;
}

void add_item(store::Outline& container, store::Outline item, const std::string& name) {
  if (container.kind != Kind::Dict || container.keys.size() > container.items.size()) {
    return container.items.push_back(std::move(item));
  }
  if (item.form != store::Outline::Form::Constant)
    throw Error(name + " has a dict whose keys are not plain strings or numbers");
  container.keys.push_back(std::move(item.constant));
}

void reject_class(PyTypeObject* type, const std::string& name) {
  throw Error(c10::str(name, " has an object of the class ", type->tp_name, ", which a saved function cannot pass or ",
                       "keep. Use tensors, numbers, strings, None, tuples, lists and dicts, and close over modules"));
}

void require_plain_class(PyTypeObject* tensor_type, const std::string& name) {
  if (THPVariable_CheckTypeExact(tensor_type)) return;
  throw Error(
      c10::str(name, " has a tensor of the subclass ", tensor_type->tp_name, ", whose code a file cannot hold"));
}

void require_room(int depth, const std::string& name) {
  if (depth >= store::kDeepestValue)
    throw Error(c10::str(name, " is nested more than ", store::kDeepestValue, " deep"));
}

}  // namespace fusee::saved
