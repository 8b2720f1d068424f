// The patches (patches.h) that keep symbols through PyTorch's entry points, or pin them there.
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/python_symnode.h>

#include <optional>

#include "binding/errors.h"
#include "symbolic/language.h"
#include "symbolic/operand.h"
#include "symbolic/patches.h"
#include "symbolic/rejection.h"
#include "symbolic/tensors.h"
#include "trace/hook.h"
#include "trace/keys.h"
#include "trace/onlooker.h"
#include "trace/tracer.h"

namespace fusee::symbolic {
namespace {

PyTypeObject* as_type(py::handle type) { return reinterpret_cast<PyTypeObject*>(type.ptr()); }

/// PyTorch hands out a size by calling `torch.SymInt(node)`. The three classes share their `tp_new`.
struct NewSymbol {
  static inline newfunc original = nullptr;

  static PyObject* call(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
    return binding::translate_errors([&] {
      const bool has_one = PyTuple_GET_SIZE(arguments) == 1;
      if (const c10::SymNode node = has_one ? own_node(PyTuple_GET_ITEM(arguments, 0)) : c10::SymNode()) {
        return to_python(operand_of(*node));
      }
      // `object.__new__` takes no arguments from a type that has replaced it.
      const bool is_bare = original == PyBaseObject_Type.tp_new;
      return state::checked(is_bare ? original(type, py::tuple().ptr(), nullptr) : original(type, arguments, keywords));
    });
  }
};

/// `x.view(*sizes)` binds the method before it calls it.
struct BoundMethod {
  static inline ternaryfunc original = nullptr;

  static PyObject* call(PyObject* method, PyObject* arguments, PyObject* keywords) {
    PyObject* self = PyCFunction_GET_SELF(method);
    if (tracing::Tracer::is_active() || !self || !PyObject_TypeCheck(self, as_type(THPVariableClass)))
      return original(method, arguments, keywords);
    return binding::translate_errors([&] {
      return state::checked(original(method, pinned(arguments).ptr(), keywords ? pinned(keywords).ptr() : nullptr));
    });
  }
};

/// Another thread may have found symbols in shared state.
Subscript resolve_subscript(PyObject* tensor, PyObject* index) {
  if (tracing::Tracer::is_recording()) return select_symbols(tensor, index);
  return {state::borrowed(tensor), tracing::Tracer::is_active() ? state::borrowed(index) : pinned(index)};
}

/// Whether torch will ask if the value shares the tensor's memory, with none of the user's code around that.
bool asks_for_storage(py::handle tensor, py::handle index, py::handle value) {
  if (!FUSEE_TORCH_IS_AT_LEAST(2, 15) || !value || !THPVariable_Check(value.ptr())) return false;
  if (THPVariable_Unpack(value.ptr()).dim() != 0) return false;
  const py::object has_override = py::module_::import("torch._C").attr("_has_torch_function");
  return !has_override(py::make_tuple(tensor, index, value)).cast<bool>() &&
         !(PyTuple_Check(index.ptr()) && has_override(index).cast<bool>());
}

int assign_items(objobjargproc assign, PyObject* tensor, PyObject* index, PyObject* value) {
  const auto done = py::reinterpret_steal<py::object>(binding::translate_errors([&] {
    std::optional<tracing::Glance> glance;
    if (asks_for_storage(tensor, index, value)) glance.emplace();
    state::check(assign(tensor, index, value));
    return py::none();
  }));
  return done ? 0 : -1;
}

/// The way by which an override or a mode passes an assignment on.
struct SetItemMethod {
  static inline objobjargproc original = nullptr;

  static int call(PyObject* tensor, PyObject* index, PyObject* value) {
    return assign_items(original, tensor, index, value);
  }
};

/// Tensor and Parameter each have slots of their own.
template <bool kOfParameter>
struct Indexing {
  static inline PyMappingMethods original = {};

  static void intercept_in(py::handle type) {
    PyMappingMethods& slots = *as_type(type)->tp_as_mapping;
    intercept(slots.mp_subscript, get, original.mp_subscript);
    intercept(slots.mp_ass_subscript, set, original.mp_ass_subscript);
  }

  static PyObject* get(PyObject* tensor, PyObject* index) {
    return binding::translate_errors([&] {
      const Subscript rest = resolve_subscript(tensor, index);
      return state::checked(original.mp_subscript(rest.tensor.ptr(), rest.index.ptr()));
    });
  }

  static int set(PyObject* tensor, PyObject* index, PyObject* value) {
    const auto done = py::reinterpret_steal<py::object>(binding::translate_errors([&] {
      const Subscript rest = resolve_subscript(tensor, index);
      state::check(assign_items(original.mp_ass_subscript, rest.tensor.ptr(), rest.index.ptr(), value));
      return py::none();
    }));
    return done ? 0 : -1;
  }
};

py::object read_wrapped_number(py::handle tensor) {
  const py::dict attributes = tensor.attr("__dict__");
  if (!attributes.contains(kWrappedNumber)) throw py::attribute_error(kWrappedNumber);
  return attributes[kWrappedNumber];
}

/// Puts the example in the place of the placeholder, for code that the tracer does not hear and that finds a symbol in
/// shared state: another thread, or the body of a custom operator.
void write_wrapped_number(py::handle tensor, py::handle number) {
  tensor.attr("__dict__")[kWrappedNumber] = number;
  if (!is_symbol(number)) return;
  const py::object example = operand_of(number).value().example();
  const at::Tensor& wrapped = THPVariable_Unpack(tensor.ptr());
  if (wrapped.scalar_type() == at::kDouble) *wrapped.mutable_data_ptr<double>() = example.cast<double>();
  if (wrapped.scalar_type() == at::kLong) *wrapped.mutable_data_ptr<int64_t>() = example.cast<int64_t>();
}

py::object call_or_pin(const NativeCall& call) {
  try {
    return call.proceed();
  } catch (const py::error_already_set& error) {
    if (!is_rejection(error)) throw;
  }
  for (PyObject* value : call.all_values()) pin_sizes(value);
  return call.proceed_pinned();
}

py::object call_constructor(const NativeCall& call) {
  const py::object made = try_make_tensor(call);
  return made ? made : call.proceed_pinned();
}

/// `no_dispatch()` is to hide operators from modes and subclasses, and not from the tracer (trace/keys.h).
py::object keep_listening(const NativeCall& call) {
  py::object result = call.proceed();
  tracing::Hook::resume();
  return result;
}

}  // namespace

void intercept_torch() {
  for (const py::handle type : {torch::get_symint_class(), torch::get_symfloat_class(), torch::get_symbool_class()}) {
    intercept(as_type(type)->tp_new, NewSymbol::call, NewSymbol::original);
  }
  Indexing<false>::intercept_in(THPVariableClass);
  Indexing<true>::intercept_in(py::module_::import("torch.nn").attr("Parameter"));

  const py::handle property = state::as_object(&PyProperty_Type);
  lend_attribute(THPVariableClass, kWrappedNumber,
                 property(py::cpp_function(read_wrapped_number), py::cpp_function(write_wrapped_number)));

  const py::module_ native = py::module_::import("torch._C");
  const py::object set_item = native.attr("TensorBase").attr("__setitem__");
  void*& wrapped = reinterpret_cast<PyWrapperDescrObject*>(set_item.ptr())->d_wrapped;
  intercept(reinterpret_cast<objobjargproc&>(wrapped), SetItemMethod::call, SetItemMethod::original);
  for (const char* name : {"tensor", "as_tensor"})
    intercept_operator(native.attr("_VariableFunctions").attr(name), call_constructor);
  for (const char* family : {"_VariableFunctions", "_nn", "_linalg", "_fft", "_special"}) {
    const py::object functions = native.attr(family);
    for (const py::handle name : state::checked(PyObject_Dir(functions.ptr()))) {
      if (!state::text_of(name.ptr()).starts_with("__")) intercept_operator(functions.attr(name), call_or_pin);
    }
  }
  for (const py::handle method : native.attr("TensorBase").attr("__dict__").attr("values")())
    intercept_operator(method, {});
  if (tracing::kIsKeyShared)
    intercept(native.attr("_DisableTorchDispatch").attr("__init__").attr("__func__"), keep_listening);
  intercept(PyCFunction_Type.tp_call, BoundMethod::call, BoundMethod::original);
}

}  // namespace fusee::symbolic
