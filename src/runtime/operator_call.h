// A call of an operator that was left to ATen.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <span>
#include <vector>

#include "runtime/tensors.h"

namespace fusee::runtime {

/// The runnable form of a `graph::Call`, which defines what it does.
struct OperatorCall {
  struct Argument {
    enum class Form : uint8_t { Constant, Tensor, TensorList, OptionalTensorList };

    Form form = Form::Constant;
    c10::IValue constant;
    int tensors = 0;
    bool written = false;
  };

  c10::OperatorHandle op;
  std::vector<Argument> arguments;
  std::vector<c10::IValue> answers;
  std::vector<std::optional<Layout>> results;

  /// Calls it below autograd and autocast, and appends one tensor to `out` per entry of `results` (undefined where
  /// that is empty). Gaps in `inputs` are undefined tensors. False on a miss; the operator's exceptions pass through.
  bool run(std::span<const at::Tensor> inputs, Tensors& out) const;
};

/// Moves the tensors that an operator returned to `out`. False if its other answers are not the traced ones.
bool unpack_returns(torch::jit::Stack& stack, std::span<const c10::IValue> answers, Tensors& out);

}  // namespace fusee::runtime
