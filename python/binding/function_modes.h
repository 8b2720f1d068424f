// The stack of torch function modes, and the switch for all overrides.
#pragma once

#include <ATen/PythonTorchFunctionTLS.h>

#include <optional>

#include "state/parts.h"

namespace fusee::binding {

/// Which kinds of `__torch_function__` are switched off.
using Overrides = at::impl::TorchFunctionDisabledState;
inline Overrides current_overrides() { return at::impl::PythonTorchFunctionTLS::get_disabled_state(); }

/// Appends the modes that are in force, outermost first.
void append_function_modes(state::Objects& objects);

/// Whether a mode is in force that may do more than fill in `device=`.
bool has_overriding_mode();

/// While it lives, this thread has no modes. The overrides of subclasses stay as they are.
class FunctionModePause {
 public:
  FunctionModePause();
  ~FunctionModePause();
  FunctionModePause(const FunctionModePause&) = delete;
  FunctionModePause& operator=(const FunctionModePause&) = delete;

 private:
  std::optional<at::impl::PythonTorchFunctionTLS> paused_;
};

}  // namespace fusee::binding
