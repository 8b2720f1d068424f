// What answers a backward pass that no program can: one with `create_graph`, with gradients that are no plain tensors,
// or with data that takes another path. It runs the forward pass again under autograd, and differentiates that.
#pragma once

#include <ATen/core/Generator.h>
#include <torch/csrc/autograd/edge.h>

#include "autograd/replay.h"
#include "trace/gradients/backward.h"

namespace fusee::autograd {

/// For one call. Safe for many threads at once.
class Rerun {
 public:
  /// Before the call's program runs. `written` are the positions of the inputs that it writes.
  Rerun(const Replay& replay, std::span<const at::Tensor> inputs, std::span<const int> written);

  /// Afterwards: where the gradient of an input goes.
  void connect(int input, const torch::autograd::Edge& edge) { inputs_[input].edge = edge; }

  /// As the node of a pass does. The gradients' history leads to the inputs, and not through other results.
  std::vector<at::Tensor> run(const tracing::Backward& backward, int pass, std::span<const int64_t> free,
                              std::span<const at::Tensor> gradients) const;

 private:
  struct Input {
    at::Tensor tensor;
    /// Absent for a private copy.
    std::optional<uint32_t> version;
    torch::autograd::Edge edge;
  };

  static at::Tensor revive(const Input& input);
  runtime::Tensors replay(std::span<const int64_t> free) const;

  const Replay* replay_;
  std::vector<Input> inputs_;
  /// Copies of the replay's generators.
  std::vector<at::Generator> states_;
};

}  // namespace fusee::autograd
