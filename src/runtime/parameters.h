// Where a call finds the free parameters of a trace, and the checks that depend on them.
#pragma once

#include <span>
#include <vector>

#include "runtime/guards.h"
#include "runtime/shape.h"

namespace fusee::runtime {

/// Room for a calculator's registers, on the stack for most.
using RegisterFile = c10::SmallVector<int64_t, 64>;

/// For a calculator that checks nothing. It cannot fail once a program has checked the guards.
inline RegisterFile calculate(const sym::Calculator& calculator, std::span<const int64_t> free) {
  RegisterFile registers;
  if (calculator.empty()) return registers;
  registers.resize_for_overwrite(calculator.size());
  calculator.run_all(free, {registers.data(), registers.size()});
  return registers;
}

struct Parameters {
  struct Source {
    enum class Kind : uint8_t { Number, Size, Stride };

    Kind kind = Kind::Number;
    /// Among the declared numbers, or among the inputs.
    int index = 0;
    int dim = 0;
    int slot = 0;
  };

  /// One whose sizes or strides vary. Strides that lead to no element are not compared.
  struct Input {
    Input(int position, const sym::Exprs& its_sizes, const sym::Exprs& its_strides, sym::CalculatorBuilder& entry);

    int index = 0;
    std::vector<Amount> sizes;
    std::vector<Amount> strides;
  };

  /// Data included, which have no source.
  int count = 0;
  std::vector<Source> sources;
  std::vector<Input> inputs;
  /// Checks the guards that need no data, and fills the registers that `inputs` refer to.
  sym::Calculator entry;

  /// Turns `words` from the declared numbers into the free parameters. `tensors` have passed their `TensorGuard`s.
  Mismatch bind(std::span<const at::Tensor> tensors, Words& words) const;
};

}  // namespace fusee::runtime
