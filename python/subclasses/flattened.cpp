#include "subclasses/flattened.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <c10/util/StringUtil.h>
#include <fusee/error.h>

#include <algorithm>

#include "state/hazards.h"
#include "state/origin.h"
#include "state/tensors.h"
#include "subclasses/attributes.h"

namespace fusee::subclasses {
namespace {

/// Holds the GIL, and hides fusee's own calls from `__torch_function__`: eager would not have made them.
class Quiet {
 public:
  Quiet() { FunctionModes::set_disabled_state(at::impl::ALL_DISABLED); }
  ~Quiet() { FunctionModes::set_disabled_state(before_); }
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;

 private:
  using FunctionModes = at::impl::PythonTorchFunctionTLS;

  py::gil_scoped_acquire acquire_;
  at::impl::TorchFunctionDisabledState before_ = FunctionModes::get_disabled_state();
};

PyObject* object_of(const at::Tensor& tensor) { return tensor.unsafeGetTensorImpl()->pyobj_slot()->load_pyobj(); }

PyTypeObject* as_class(py::handle type) { return reinterpret_cast<PyTypeObject*>(type.ptr()); }

/// Inference mode decides whether a new tensor has autograd's keys.
c10::DispatchKeySet without_autograd(c10::DispatchKeySet keys) {
  return keys - c10::autograd_dispatch_keyset_with_ADInplaceOrView;
}

py::tuple flatten(py::handle wrapper) {
  for (const char* method : {"__tensor_flatten__", "__tensor_unflatten__"}) {
    if (py::hasattr(py::type::handle_of(wrapper), method)) continue;
    throw Error(c10::str("uses a ", state::class_name(wrapper.ptr()), ", which has __torch_dispatch__ but no ", method,
                         ". Add __tensor_flatten__ and __tensor_unflatten__, which tell its inner tensors."));
  }
  return wrapper.attr("__tensor_flatten__")();
}

/// A program may outlive the interpreter, whose objects must then be left alone.
void destroy(const Flattened* form) {
  if (!Py_IsInitialized()) return;
  const py::gil_scoped_acquire acquire;
  delete form;
}

class PythonFamily final : public wrappers::Family {
 public:
  bool owns(const at::Tensor& tensor) const override {
    return tensor.key_set().has(c10::DispatchKey::Python) && object_of(tensor) != nullptr;
  }

  std::shared_ptr<const wrappers::Form> form_of(const at::Tensor& tensor) const override {
    const Quiet quiet;
    PyObject* wrapper = object_of(tensor);
    const bool is_jagged = state::module_of_class(Py_TYPE(wrapper)) == "torch.nested._internal.nested_tensor";
    try {
      return {(is_jagged ? make_jagged_form(wrapper) : make_dense_form(wrapper)).release(), destroy};
    } catch (const py::error_already_set& error) {
      if (!error.matches(PyExc_Exception)) throw;
      throw Error(c10::str("uses a ", state::class_name(wrapper), ", whose __tensor_flatten__ fails with ",
                           py::repr(error.value()).cast<std::string>(),
                           ". It must return the names of the inner tensors, and a context."));
    }
  }
};

}  // namespace

Flattened::Flattened(PyObject* wrapper)
    : type_(py::type::of(py::handle(wrapper))), keys_(THPVariable_Unpack(wrapper).key_set()) {
  const py::tuple flat = flatten(wrapper);
  for (const py::handle name : flat[0]) add_member(name, py::handle(wrapper).attr(name));
  context_ = without_symbols(flat[1]);
}

void Flattened::add_member(py::handle name, const py::object& value) {
  if (!state::is_tensor(value.ptr())) {
    constants_[name] = value;
    return;
  }
  Member& member = members_.emplace_back(Member{state::borrowed(name.ptr()), py::type::of(value), nullptr});
  const at::Tensor& tensor = THPVariable_Unpack(value.ptr());
  if (const wrappers::Family* family = wrappers::family_of(tensor)) {
    member.form = family->form_of(tensor);
    runtime::Tensors parts;
    member.form->take_apart(tensor, parts);
    member.part_count = parts.size();
  }
}

bool Flattened::take_apart(const at::Tensor& wrapper, runtime::Tensors& parts) const {
  PyObject* object = object_of(wrapper);
  if (!object || wrapper.key_set() != keys_) return false;
  const Quiet quiet;
  if (Py_TYPE(object) != as_class(type_)) return false;
  const Inner inner = inner_of(object);
  for (size_t i = 0; i < inner.size(); ++i) {
    if (!inner[i] || Py_TYPE(inner[i].ptr()) != as_class(members_[i].type)) return false;
    const at::Tensor& tensor = THPVariable_Unpack(inner[i].ptr());
    if (!members_[i].form) {
      parts.push_back(tensor);
    } else if (!members_[i].form->take_apart(tensor, parts)) {
      return false;
    }
  }
  return fits(object, inner);
}

at::Tensor Flattened::put_together(std::span<const at::Tensor> parts) const {
  const Quiet quiet;
  Inner inner;
  for (const Member& member : members_) {
    at::Tensor tensor = member.form ? member.form->put_together(parts.first(member.part_count)) : parts.front();
    inner.push_back(state::wrap_tensor(std::move(tensor), as_class(member.type)));
    parts = parts.subspan(member.part_count);
  }
  at::Tensor wrapper = THPVariable_Unpack(build(inner).ptr());
  // Contexts often hold the flag.
  if (wrapper.requires_grad()) wrapper.set_requires_grad(false);
  wrapper._set_conj(keys_.has(c10::DispatchKey::Conjugate));
  wrapper._set_neg(keys_.has(c10::DispatchKey::Negative));
  if (without_autograd(wrapper.key_set()) != without_autograd(keys_)) {
    throw Error(c10::str("uses a ", as_class(type_)->tp_name, ", whose __tensor_unflatten__ does not restore its ",
                         "dispatch keys. Add them to the context."));
  }
  return wrapper;
}

Flattened::Inner Flattened::inner_of(PyObject* wrapper) const {
  Inner inner;
  for (const Member& member : members_) inner.push_back(py::getattr(wrapper, member.name, py::handle()));
  return inner;
}

py::object Flattened::unflatten(std::span<const py::object> inner, py::handle sizes, py::handle strides) const {
  const py::object named = state::checked(PyDict_Copy(constants_.ptr()));
  for (size_t i = 0; i < inner.size(); ++i) named[members_[i].name] = inner[i];
  py::object wrapper = type_.attr("__tensor_unflatten__")(named, context_, sizes, strides);
  if (Py_TYPE(wrapper.ptr()) != as_class(type_)) {
    throw Error(c10::str("uses a ", as_class(type_)->tp_name, ", whose __tensor_unflatten__ gives a ",
                         state::class_name(wrapper.ptr()), ". Give the class a method of its own."));
  }
  return wrapper;
}

void add_family() { wrappers::add_family(std::make_unique<PythonFamily>()); }

}  // namespace fusee::subclasses
