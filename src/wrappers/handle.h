// Answers an operator on C++ wrappers, below autograd.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace fusee::wrappers {

/// Replaces the arguments at the end of `stack` by the results. False, with nothing done, if the call is Python's: a
/// dispatch mode must see it first, or it has a subclass and no C++ wrapper.
bool handle(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack& stack);

}  // namespace fusee::wrappers
