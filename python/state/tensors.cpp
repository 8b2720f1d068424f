#include "state/tensors.h"

namespace fusee::state {

bool is_torch_note(PyObject* name) {
  const std::string_view text = text_of(name);
  if (!text.starts_with('_')) return false;
  return text.starts_with("_dynamo_") || text == "_has_dynamo_dim_marking" || text == "_specialize_on" ||
         text.find("_sizes_capsule") != text.npos || text.find("_strides_capsule") != text.npos;
}

std::array<Slot, 2> hook_slots() {
  static PyObject* const kName = PyUnicode_InternFromString("run_backward");
  constexpr Py_ssize_t kFirst = sizeof(PyObject) + sizeof(at::Tensor);
  static_assert(sizeof(THPVariable) == kFirst + 2 * sizeof(PyObject*));
  return {{{Place::Member, kFirst, kName}, {Place::Member, kFirst + sizeof(PyObject*), kName}}};
}

py::object wrap_tensor(at::Tensor tensor, PyTypeObject* type) {
  const bool is_settled =
      as_object(type) == THPVariableClass || tensor.unsafeGetTensorImpl()->pyobj_slot()->load_pyobj();
  return checked(is_settled ? THPVariable_Wrap(std::move(tensor)) : THPVariable_Wrap(tensor, type));
}

}  // namespace fusee::state
