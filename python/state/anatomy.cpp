#include "state/anatomy.h"

#include <structmember.h>
#include <torch/csrc/Size.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "state/origin.h"
#include "state/tensors.h"
#include "state/value.h"

namespace fusee::state {
namespace {

/// Their instances are registries and constants, which fill caches of their own as they are used.
constexpr std::array<std::string_view, 7> kOpaqueModules = {"enum",   "logging",    "threading",     "_weakrefset",
                                                            "typing", "torch._ops", "torch._library"};

PyTypeObject* imported_type(const char* module, const char* name) {
  return reinterpret_cast<PyTypeObject*>(py::object(py::module_::import(module).attr(name)).release().ptr());
}

Slot member_at(size_t offset) { return {Place::Member, static_cast<Py_ssize_t>(offset)}; }

void add_members(PyTypeObject* type, c10::SmallVectorImpl<Slot>& members) {
  for (const PyMemberDef* member = type->tp_members; member && member->name; ++member) {
    if (member->type != T_OBJECT && member->type != T_OBJECT_EX) continue;
    Slot& slot = members.emplace_back(member_at(member->offset));
    if (!is_python_class(type)) continue;
    // Interning finds the string that the class keeps alive.
    slot.name = checked(PyUnicode_InternFromString(member->name)).ptr();
  }
}

/// The types written in C whose whole content we know.
const std::unordered_map<PyTypeObject*, Anatomy>& known_types() {
  static const auto kTypes = [] {
    std::unordered_map<PyTypeObject*, Anatomy> types = {
        {&PyBaseObject_Type, {Role::Data, Items::None, {}}},
        {imported_type("types", "SimpleNamespace"), {Role::Data, Items::None, {}}},
        {&PyTuple_Type, {Role::Data, Items::Tuple, {}}},
        {&THPSizeType, {Role::Data, Items::Tuple, {}}},
        {&PyList_Type, {Role::Data, Items::List, {}}},
        {&PyDict_Type, {Role::Data, Items::Dict, {}}},
        {&PyODict_Type, {Role::Data, Items::OrderedDict, {}}},
        {&PySet_Type, {Role::Data, Items::Set, {}}},
        {&PyFrozenSet_Type, {Role::Wrapper, Items::Set, {}}},
        {imported_type("collections", "deque"), {Role::Wrapper, Items::Deque, {}}},
        {&PyFunction_Type, {Role::Function, Items::None, {}}},
        {&PyCell_Type, {Role::Wrapper, Items::None, {member_at(offsetof(PyCellObject, ob_ref))}}},
        {&PyDictProxy_Type, {Role::Wrapper, Items::None, {member_at(sizeof(PyObject))}}},
        {&PyCode_Type, {}},
        {&PyMethodDescr_Type, {}},
        {&PyWrapperDescr_Type, {}},
        {&PyGetSetDescr_Type, {}},
        {&PyMemberDescr_Type, {}},
    };
    for (PyTypeObject* type : {&_PyWeakref_RefType, &_PyWeakref_ProxyType, &_PyWeakref_CallableProxyType}) {
      types[type] = {Role::Unique, Items::None, {member_at(offsetof(PyWeakReference, wr_object))}};
    }
    // A bound special method, such as `counter.__next__`, holds its descriptor and then its object.
    types[Py_TYPE(py::object(py::none().attr("__repr__")).ptr())] = {
        Role::Unique, Items::None, {member_at(sizeof(PyObject) + sizeof(PyObject*))}};
    const auto add_with_members = [&](PyTypeObject* type, Role role, Items items) {
      add_members(type, (types[type] = {role, items, {}}).members);
    };
    add_with_members(imported_type("collections", "defaultdict"), Role::Data, Items::Dict);
    for (PyTypeObject* type : {&PyMethod_Type, &PyStaticMethod_Type, &PyClassMethod_Type, &PyProperty_Type,
                               &PySlice_Type, imported_type("functools", "partial")}) {
      add_with_members(type, Role::Wrapper, Items::None);
    }
    return types;
  }();
  return kTypes;
}

bool is_opaque_class(PyTypeObject* type) {
  // Seeding leaves a closure there for each absent device. The tracer sees the seeding itself, and says it better.
  if (std::string_view(type->tp_name) == "_LazySeedTracker") return true;
  for (py::handle base : py::handle(type->tp_mro)) {
    const std::string_view module = module_of_class(reinterpret_cast<PyTypeObject*>(base.ptr()));
    // Generic and Protocol are bases of ordinary classes.
    if (module == "typing" && base.ptr() != as_object(type)) continue;
    if (std::ranges::any_of(kOpaqueModules, [&](auto opaque) { return is_within(module, opaque); })) return true;
  }
  return false;
}

/// A builtin that is bound to an object, as `log.append` is, leads to that object.
Anatomy anatomy_of_builtin(PyObject* builtin) {
  PyObject* self = PyCFunction_GET_SELF(builtin);
  if (!self || PyModule_Check(self) || PyType_Check(self) || PyCapsule_CheckExact(self)) return {};
  return {Role::Unique, Items::None, {member_at(offsetof(PyCFunctionObject, m_self))}};
}

Anatomy anatomy_of_native(PyTypeObject* native) {
  if (auto known = known_types().find(native); known != known_types().end()) return known->second;
  if (is_struct_sequence(native)) return {Role::Data, Items::Tuple, {}};
  return {Role::Unique, Items::None, {}};
}

/// Adds the `__slots__` of a class and of its bases.
Anatomy with_slots(Anatomy anatomy, PyTypeObject* type) {
  for (; is_python_class(type); type = type->tp_base) add_members(type, anatomy.members);
  return anatomy;
}

}  // namespace

void load_known_types() {
  known_types();
  is_torch_module(Py_None);
  origin_of_globals(py::dict().ptr());
}

Anatomy anatomy_of(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  if (is_value(object)) return {Role::Value, Items::None, {}};
  if (is_tensor(object)) return with_slots({Role::Tensor, Items::None, {}}, type);
  if (module_of_class(type) == kSymbolModule) return {Role::Symbol, Items::None, {}};
  if (PyCFunction_Check(object)) return anatomy_of_builtin(object);
  if (type == &PyBaseObject_Type || is_opaque_class(type)) return {};
  if (PyModule_Check(object)) return {Role::Module, Items::None, {}};
  if (PyType_Check(object)) {
    const bool watched = is_watched(origin_of_class(reinterpret_cast<PyTypeObject*>(object)));
    return {watched ? Role::Unique : Role::Opaque, Items::None, {}};
  }
  return with_slots(anatomy_of_native(native_base(type)), type);
}

PyTypeObject* native_base(PyTypeObject* type) {
  while (is_python_class(type)) type = type->tp_base;
  return type;
}

std::vector<Slot> slots_of(PyObject* object, const Anatomy& anatomy) {
  std::vector<Slot> slots(anatomy.members.begin(), anatomy.members.end());
  PyObject** dict = dict_slot(object);
  Py_ssize_t position = 0;
  for (PyObject* key = nullptr; dict && *dict && PyDict_Next(*dict, &position, &key, nullptr);) {
    slots.push_back({Place::Attribute, 0, key});
  }
  return slots;
}

bool is_torch_module(PyObject* object) {
  static PyTypeObject* const kModule = imported_type("torch.nn", "Module");
  return PyObject_TypeCheck(object, kModule);
}

}  // namespace fusee::state
