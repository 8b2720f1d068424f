// The graph that autograd builds during a trace, as against the one that the inputs came with.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>
#include <torch/csrc/autograd/edge.h>
#include <torch/csrc/autograd/function.h>

#include <span>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace fusee::tracing {

using torch::autograd::Edge;
using torch::autograd::Node;

/// Not `grad_fn()`, which rebuilds the node of a view, and can throw.
Node* node_of(const at::TensorBase& tensor);
/// The leaf that `node` accumulates into, or null.
const at::Tensor* leaf_of(const Node& node);
/// Whether `requires_grad_()` has been called on it. A view also requires a gradient if its base does.
bool is_leaf_with_gradient(const at::TensorBase& tensor);
/// Whether one of ATen's operators made it.
bool is_builtin(const Node& node);
bool has_hooks(Node& node);

/// The nodes that are reached from `roots` through those that `is_inside`, each after all that it leads to. The order
/// depends on the shape of the graph alone.
std::vector<Node*> nodes_below(std::span<Node* const> roots, c10::function_ref<bool(const Node&)> is_inside);

/// To be made before the function runs, on its thread.
class History {
 public:
  History();

  bool is_new(const Node& node) const;
  bool has_grown() const;
  /// Whether the function gave `tensor`, or its base if it is a view, the node that it has now.
  bool was_extended(const at::Tensor& tensor) const;

  /// What the function has done to the history of `tensor` besides calling operators, as "registers a hook". Empty if
  /// nothing. A node is looked at once, so the tensors must stay alive from one call to the next.
  std::string_view fault_in(const at::Tensor& tensor);

 private:
  uint64_t first_node_;
  uint64_t thread_;
  std::unordered_set<const Node*> seen_;
};

}  // namespace fusee::tracing
