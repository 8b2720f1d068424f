#include "trace/history.h"

#include <ATen/SavedTensorHooks.h>
#include <c10/util/Type.h>
#include <torch/csrc/autograd/functions/tensor.h>
#include <torch/csrc/autograd/variable.h>

#include <limits>

namespace fusee::tracing {
namespace {

using torch::autograd::Node;

/// Not `grad_fn()`, which rebuilds the node of a view, and can throw.
Node* node_of(const at::TensorBase& tensor) { return torch::autograd::impl::grad_fn_unsafe(at::Tensor(tensor)); }

bool is_leaf_node(const Node& node) { return node.sequence_nr() == std::numeric_limits<uint64_t>::max(); }

/// Whether one of ATen's operators made it.
bool is_builtin_node(const Node& node) {
  if (const auto* write = dynamic_cast<const torch::autograd::CopySlices*>(&node)) {
    return write->fn && is_builtin_node(*write->fn);
  }
  return dynamic_cast<const torch::autograd::CopyBackwards*>(&node) != nullptr ||
         c10::demangle(typeid(node).name()).starts_with("torch::autograd::generated::");
}

bool has_hooks(Node& node) {
  return !node.pre_hooks().empty() || !node.post_hooks().empty() || !node.tensor_pre_hooks().empty() ||
         !node.retains_grad_hooks().empty();
}

}  // namespace

bool is_autograd_observed() {
  return torch::autograd::AnomalyMode::is_enabled() || !at::SavedTensorDefaultHooks::get_tls_state().stack.empty();
}

HistoryCheck::HistoryCheck()
    : first_node_(at::sequence_number::peek()), thread_(at::RecordFunction::currentThreadId()) {}

std::string_view HistoryCheck::fault_in(const at::Tensor& tensor) {
  // A view takes its history from its base once that has been written.
  std::vector<Node*> pending = {node_of(tensor), tensor.is_view() ? node_of(tensor._base()) : nullptr};
  while (!pending.empty()) {
    Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || is_leaf_node(*node) || !seen_.insert(node).second) continue;
    if (is_new(*node) && !is_builtin_node(*node)) return "uses a custom autograd Function, or a module's backward hook";
    // Those on an input's node may be the function's too: it need not have used that input before it added them.
    if (has_hooks(*node)) return "has a hook or retain_grad() on a tensor that is no leaf";
    if (!is_new(*node)) continue;
    // Python can also change what a node has saved.
    if (node->pyobj_slot()->load_pyobj() != nullptr) return "looks at a tensor's grad_fn";
    for (const torch::autograd::Edge& edge : node->next_edges()) pending.push_back(edge.function.get());
  }
  return {};
}

bool HistoryCheck::was_extended(const at::Tensor& tensor) const {
  const Node* node = node_of(tensor.is_view() ? tensor._base() : tensor);
  return node != nullptr && is_new(*node);
}

bool HistoryCheck::is_new(const Node& node) const {
  return node.thread_id() == thread_ && node.sequence_nr() >= first_node_;
}

}  // namespace fusee::tracing
