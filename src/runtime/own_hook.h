// Marks a hook on a node as fusee's own, which changes no gradient and which no guard counts.
#pragma once

#include <torch/csrc/autograd/function_hook.h>

namespace fusee::runtime {

struct OwnHook : torch::autograd::FunctionPreHook {};

}  // namespace fusee::runtime
