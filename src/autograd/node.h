// The compiled backward passes of one call, as autograd's engine sees them.
#pragma once

#include <torch/csrc/autograd/function.h>

#include "autograd/derivative.h"
#include "autograd/rerun.h"

namespace fusee::autograd {

struct SavedTensor {
  at::Tensor tensor;
  /// Disabled if nobody else has the tensor.
  c10::VariableVersion counter{c10::VariableVersion::DISABLED};
  uint32_t version = 0;
};

/// What a forward pass leaves. Each node takes its own share.
struct Forward {
  std::shared_ptr<const Derivative> derivative;
  /// Null if the derivative has no replay.
  std::shared_ptr<Rerun> rerun;
  runtime::Words free;
  /// Those of the derivative's calculator.
  runtime::RegisterFile registers;
  std::vector<SavedTensor> saved;
};

c10::intrusive_ptr<torch::autograd::Node> make_node(const Forward& forward, int pass, torch::autograd::edge_list edges);

/// Sends the gradient at `slot` through a pass.
std::unique_ptr<torch::autograd::FunctionPreHook> make_hook(const Forward& forward, int pass, int slot);

}  // namespace fusee::autograd
