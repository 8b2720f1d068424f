#include "binding/function_modes.h"

#include <torch/csrc/PyInterpreter.h>

#include <algorithm>

#include "state/origin.h"

namespace fusee::binding {

using FunctionModes = at::impl::PythonTorchFunctionTLS;

void append_function_modes(state::Objects& objects) {
  if (!at::impl::torch_function_mode_enabled()) return;
  for (int64_t i = 0; i < FunctionModes::stack_len(); ++i) {
    objects.push_back(FunctionModes::get_stack_at(i)->ptr(getPyInterpreter()));
  }
}

bool has_overriding_mode() {
  state::Objects modes;
  append_function_modes(modes);
  return std::ranges::any_of(
      modes, [](PyObject* mode) { return state::module_of_class(Py_TYPE(mode)) != "torch.utils._device"; });
}

FunctionModePause::FunctionModePause() {
  if (FunctionModes::stack_len() == 0) return;
  paused_ = FunctionModes::get_state();
  while (FunctionModes::stack_len() > 0) FunctionModes::pop_stack();
}

FunctionModePause::~FunctionModePause() {
  if (paused_) FunctionModes::set_state(*paused_);
}

}  // namespace fusee::binding
