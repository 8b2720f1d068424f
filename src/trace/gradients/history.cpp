#include "trace/gradients/history.h"

#include <c10/util/Type.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/csrc/autograd/functions/tensor.h>
#include <torch/csrc/autograd/variable.h>

#include <array>

#include "runtime/guards.h"

namespace fusee::tracing {

Node* node_of(const at::TensorBase& tensor) { return torch::autograd::impl::grad_fn_unsafe(at::Tensor(tensor)); }

const at::Tensor* leaf_of(const Node& node) {
  const auto* accumulator = dynamic_cast<const torch::autograd::AccumulateGrad*>(&node);
  return accumulator != nullptr ? &accumulator->variable : nullptr;
}

bool is_leaf_with_gradient(const at::TensorBase& tensor) {
  const torch::autograd::AutogradMeta* meta = torch::autograd::impl::get_autograd_meta(tensor);
  return meta != nullptr && meta->requires_grad_;
}

bool is_builtin(const Node& node) {
  if (const auto* write = dynamic_cast<const torch::autograd::CopySlices*>(&node))
    return write->fn && is_builtin(*write->fn);
  return dynamic_cast<const torch::autograd::CopyBackwards*>(&node) != nullptr ||
         c10::demangle(typeid(node).name()).starts_with("torch::autograd::generated::");
}

bool has_hooks(Node& node) { return runtime::count_hooks(node) > 0; }

std::vector<Node*> nodes_below(std::span<Node* const> roots, c10::function_ref<bool(const Node&)> is_inside) {
  struct Visit {
    Node* node;
    size_t next_edge;
  };
  std::vector<Node*> order;
  std::vector<Visit> path;
  std::unordered_set<const Node*> seen;
  const auto enter = [&](Node* node) {
    if (node != nullptr && is_inside(*node) && seen.insert(node).second) path.push_back({node, 0});
  };
  for (Node* root : roots) {
    for (enter(root); !path.empty();) {
      if (Visit& visit = path.back(); visit.next_edge < visit.node->num_outputs()) {
        enter(visit.node->next_edge(visit.next_edge++).function.get());
      } else {
        order.push_back(visit.node);
        path.pop_back();
      }
    }
  }
  return order;
}

History::History() : first_node_(at::sequence_number::peek()), thread_(at::RecordFunction::currentThreadId()) {}

bool History::is_new(const Node& node) const {
  return node.thread_id() == thread_ && node.sequence_nr() >= first_node_ && leaf_of(node) == nullptr;
}

bool History::has_grown() const { return at::sequence_number::peek() != first_node_; }

bool History::was_extended(const at::Tensor& tensor) const {
  const Node* node = node_of(tensor.is_view() ? tensor._base() : tensor);
  return node != nullptr && is_new(*node);
}

std::string_view History::fault_in(const at::Tensor& tensor) {
  // A view takes its history from its base once that has been written.
  const std::array roots = {node_of(tensor), tensor.is_view() ? node_of(tensor._base()) : nullptr};
  for (Node* node : nodes_below(roots, [&](const Node& met) { return is_new(met) && seen_.insert(&met).second; })) {
    if (!is_builtin(*node)) return "uses a custom autograd Function, or a module's backward hook";
    if (has_hooks(*node)) return "has a hook or retain_grad() on a tensor that is no leaf";
    // Python can also change what a node has saved.
    if (node->pyobj_slot()->load_pyobj() != nullptr) return "looks at a tensor's grad_fn";
  }
  return {};
}

}  // namespace fusee::tracing
