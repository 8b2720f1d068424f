// Looks through the graph that autograd built during a trace, for what the operators alone would not build again.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>
#include <unordered_set>

namespace fusee::tracing {

/// Whether autograd now runs the user's code, or takes note of the user's line, as it records an operator.
bool is_autograd_observed();

/// To be made before the function runs, on its thread.
class HistoryCheck {
 public:
  HistoryCheck();

  /// What the function has done to the history of `tensor` besides calling operators, as "registers a hook". Empty if
  /// nothing. A node is looked at once, so the tensors must stay alive from one call to the next.
  std::string_view fault_in(const at::Tensor& tensor);
  /// Whether the function gave `tensor`, or its base if it is a view, the node that it has now.
  bool was_extended(const at::Tensor& tensor) const;

 private:
  bool is_new(const torch::autograd::Node& node) const;

  uint64_t first_node_;
  uint64_t thread_;
  std::unordered_set<const torch::autograd::Node*> seen_;
};

}  // namespace fusee::tracing
