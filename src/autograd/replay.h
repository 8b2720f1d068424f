// Runs a recording again through the whole dispatcher, so that autograd builds the graph that it builds for eager.
#pragma once

#include <ATen/core/Generator.h>

#include <span>
#include <vector>

#include "runtime/operator_call.h"
#include "trace/gradients/tape.h"
#include "trace/recording.h"

namespace fusee::autograd {

/// Immutable once built: any number of threads may run it at once.
class Replay {
 public:
  /// The tape is that of the recording's first steps, and has no flaw.
  Replay(const tracing::Recording& recording, tracing::Tape tape);

  /// For a recording with no parameters. `inputs` have passed the trace's boundary. Makes the function's writes, and
  /// appends its results as eager gives them.
  runtime::Outcome run(std::span<const at::Tensor> inputs, runtime::Tensors& results) const;

  /// For a call that has been answered once, and whose data are among `free`. Checks nothing.
  runtime::Tensors repeat(std::span<const at::Tensor> inputs, std::span<const int64_t> free) const;

  /// The positions of the inputs that it reads.
  const std::vector<int>& inputs() const { return inputs_; }
  /// Those that the steps may draw from.
  const std::vector<at::Generator>& generators() const { return generators_; }
  std::vector<std::string> operator_names() const;

 private:
  class Run;

  std::vector<runtime::OperatorCall> steps_;
  tracing::Tape tape_;
  /// For each step, the slots that no later step needs.
  std::vector<std::vector<tracing::SlotId>> last_uses_;
  std::vector<int> inputs_;
  std::vector<at::Generator> generators_;
  sym::Calculator calculator_;
};

}  // namespace fusee::autograd
