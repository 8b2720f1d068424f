// A call of an operator that was left to ATen.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <span>
#include <vector>

#include "runtime/shape.h"
#include "runtime/tensors.h"
#include "sym/number.h"

namespace fusee::runtime {

/// For a bool, an int or a double.
sym::Number number_of(const c10::IValue& value);

/// The runnable form of a `graph::Call`, which defines what it does.
struct OperatorCall {
  struct Number {
    sym::Number::Kind kind;
    Amount word;
  };
  struct Argument {
    enum class Form : uint8_t {
      Constant,
      Tensor,
      TensorList,
      OptionalTensorList,
      Number,
      WrappedNumber,
      IntList,
      ScalarList,
    };

    Form form = Form::Constant;
    c10::IValue constant;
    int tensors = 0;
    bool written = false;
    std::vector<Number> numbers;
  };
  /// Gives a free parameter dimension `dim` of result `index`, or with no dimension, answer `index`.
  struct Binding {
    int slot = 0;
    int index = 0;
    std::optional<int> dim;
  };

  c10::OperatorHandle op;
  std::vector<Argument> arguments;
  std::vector<c10::IValue> answers;
  std::vector<Binding> bindings;
  std::vector<std::optional<Shape>> results;

  /// Calls it below autograd and autocast, makes the bindings in `free`, and gives one tensor per entry of `results`
  /// (undefined where that is empty). Gaps in `inputs` are undefined tensors. False on a miss; the operator's
  /// exceptions pass through.
  bool run(std::span<const at::Tensor> inputs, Registers registers, std::span<int64_t> free, Tensors& made) const;
  /// Gives what `run` made its declared layouts, once the registers follow the bindings. False on a miss.
  bool conform(Registers registers, Tensors& made) const;
};

/// What the operator is given for an argument that takes these tensors.
c10::IValue pack(const OperatorCall::Argument& argument, std::span<const at::Tensor> tensors, Registers registers);

/// Moves the tensors that an operator returned to `out`. False if its other answers are not the traced ones.
bool unpack_returns(torch::jit::Stack& stack, std::span<const c10::IValue> answers, Tensors& out);

}  // namespace fusee::runtime
