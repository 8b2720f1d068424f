// Runs a recording again through the whole dispatcher, so that autograd builds the graph that it builds for eager.
#pragma once

#include <ATen/core/Generator.h>

#include <span>
#include <vector>

#include "runtime/operator_call.h"
#include "trace/recording.h"
#include "trace/tape.h"

namespace fusee::autograd {

/// Immutable once built: any number of threads may run it at once.
class Replay {
 public:
  /// The tape is that of the steps, and has no flaw. Their numbers are constants.
  Replay(std::span<const tracing::Step> steps, tracing::Tape tape);

  /// `inputs` have passed the trace's boundary. Makes the function's writes, and appends its results as eager gives
  /// them. Fails at once under hooks on saved tensors or anomaly detection, which must see the function itself.
  runtime::Outcome run(std::span<const at::Tensor> inputs, runtime::Tensors& results) const;

 private:
  class Run;

  std::vector<runtime::OperatorCall> steps_;
  tracing::Tape tape_;
  /// For each step, the slots that no later step needs.
  std::vector<std::vector<tracing::SlotId>> last_uses_;
  /// Those that the steps may draw from.
  std::vector<at::Generator> generators_;
};

}  // namespace fusee::autograd
