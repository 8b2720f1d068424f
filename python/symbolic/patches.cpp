#include "symbolic/patches.h"

#include <unordered_map>
#include <vector>

#include "binding/errors.h"
#include "state/parts.h"
#include "symbolic/arithmetic.h"
#include "symbolic/operand.h"
#include "trace/tracer.h"

namespace fusee::symbolic {
namespace {

struct Registry {
  struct Slot {
    void** address;
    void* replacement;
    void** original;
  };
  struct Function {
    py::handle copy;
    Handler handler;
    bool is_operator = false;
    vectorcallfunc entry = nullptr;
  };
  struct Attribute {
    PyObject* type;
    const char* name;
    PyObject* value;
  };

  std::vector<Slot> slots;
  std::vector<Attribute> attributes;
  std::unordered_map<PyObject*, Function> functions;
  int users = 0;
};

/// The GIL guards it. It is never destroyed, as a daemon thread may leave the patches in place at exit.
Registry& registry() {
  static Registry& registry = *std::make_unique<Registry>().release();
  return registry;
}

/// A null value deletes.
void set_quietly(PyObject* type, const char* name, PyObject* value) {
  if (PyObject_SetAttrString(type, name, value) < 0) PyErr_WriteUnraisable(type);
}

PyObject* enter_function(PyObject* function, PyObject* const* values, size_t flags, PyObject* keywords) {
  const Registry::Function& patch = registry().functions.at(function);
  const bool is_handled = patch.handler && tracing::Tracer::is_recording();
  const bool is_pinned = patch.is_operator && !tracing::Tracer::is_active();
  if (!is_handled && !is_pinned) return PyObject_Vectorcall(patch.copy.ptr(), values, flags, keywords);
  const NativeCall call{patch.copy, {values, static_cast<size_t>(PyVectorcall_NARGS(flags))}, keywords};
  return binding::translate_errors([&] { return is_handled ? patch.handler(call) : call.proceed_pinned(); });
}

void add_function(py::handle function, Handler handler, bool is_operator) {
  if (registry().functions.contains(function.ptr())) return;
  const auto add = [&](PyObject* copy, vectorcallfunc& entry) {
    Registry::Function& patch = registry().functions[function.inc_ref().ptr()];
    patch = {state::checked(copy).release(), std::move(handler), is_operator};
    intercept(entry, enter_function, patch.entry);
  };
  if (PyCFunction_CheckExact(function.ptr())) {
    auto* native = reinterpret_cast<PyCFunctionObject*>(function.ptr());
    add(PyCFunction_NewEx(native->m_ml, native->m_self, native->m_module), native->vectorcall);
  } else if (Py_IS_TYPE(function.ptr(), &PyMethodDescr_Type)) {
    auto* method = reinterpret_cast<PyMethodDescrObject*>(function.ptr());
    add(PyDescr_NewMethod(PyDescr_TYPE(method), method->d_method), method->vectorcall);
  }
}

}  // namespace

std::span<PyObject* const> NativeCall::all_values() const {
  return {positional.data(), positional.size() + (keywords ? PyTuple_GET_SIZE(keywords) : 0)};
}

py::object NativeCall::proceed() const {
  return state::checked(PyObject_Vectorcall(original.ptr(), positional.data(), positional.size(), keywords));
}

py::object NativeCall::proceed_pinned() const {
  const py::object values = pinned(state::make_tuple(&PyTuple_Type, all_values()));
  return NativeCall{original, items_of(values).first(positional.size()), keywords}.proceed();
}

void intercept(py::handle function, Handler handler) { add_function(function, std::move(handler), false); }

void intercept_operator(py::handle function, Handler handler) { add_function(function, std::move(handler), true); }

void intercept_slot(void** slot, void* replacement, void** original) {
  registry().slots.push_back({slot, replacement, original});
}

void lend_attribute(py::handle type, const char* name, py::object value) {
  registry().attributes.push_back({type.ptr(), name, value.release().ptr()});
}

Patches::Patches() {
  if (registry().users++ > 0) return;
  for (const auto& [type, name, value] : registry().attributes) set_quietly(type, name, value);
  for (const Registry::Slot& slot : registry().slots) *slot.original = std::exchange(*slot.address, slot.replacement);
}

Patches::~Patches() {
  if (--registry().users > 0) return;
  for (const auto& [type, name, value] : registry().attributes) set_quietly(type, name, nullptr);
  for (const Registry::Slot& slot : registry().slots) {
    // A special method that was assigned meanwhile stays.
    if (*slot.address == slot.replacement) *slot.address = *slot.original;
  }
}

}  // namespace fusee::symbolic
