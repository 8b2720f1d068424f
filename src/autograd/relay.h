// A node that only passes a gradient on.
#pragma once

#include <torch/csrc/autograd/function.h>

namespace fusee::autograd {

struct Relay final : torch::autograd::Node {
  /// The gradient is that of `tensor`.
  Relay(const at::Tensor& tensor, const torch::autograd::Edge& to) : Node(torch::autograd::edge_list{to}) {
    add_input_metadata(tensor);
  }

  std::string name() const override { return "RelayBackward"; }
  torch::autograd::variable_list apply(torch::autograd::variable_list&& gradients) override {
    return std::move(gradients);
  }
};

}  // namespace fusee::autograd
