// The compiled backward passes of one call, as autograd's engine sees them.
#pragma once

#include <torch/csrc/autograd/function.h>

#include "autograd/pass_of_call.h"

namespace fusee::autograd {

c10::intrusive_ptr<torch::autograd::Node> make_node(const Forward& forward, int pass, torch::autograd::edge_list edges,
                                                    const runtime::Tensors& results);

/// Sends the gradient at `slot` through a pass.
std::unique_ptr<torch::autograd::FunctionPreHook> make_hook(const Forward& forward, int pass, int slot);

}  // namespace fusee::autograd
