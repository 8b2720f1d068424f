#include "trace/boundary/bind_standings.h"

#include <torch/csrc/autograd/variable.h>

#include <algorithm>

#include "trace/gradients/history.h"
#include "trace/limits.h"
#include "trace/verdict.h"

namespace fusee::tracing {
namespace {

/// Only those that Python has put on a leaf are state that an entrance can watch.
bool has_unwatched_hooks(const at::Tensor& tensor, const Declarations& declared) {
  if (runtime::count_hooks(tensor) == 0) return false;
  const c10::intrusive_ptr<Node> accumulator = runtime::accumulator_of(tensor);
  return declared.state_is_hidden || runtime::has_history(tensor) ||
         torch::autograd::impl::get_autograd_meta(tensor)->cpp_hooks_list_ ||
         (accumulator && !(accumulator->pre_hooks().empty() && accumulator->post_hooks().empty()));
}

void check_hooks(const Ledger& ledger, const Declarations& declared, const at::Tensor& tensor,
                 const Standing& standing) {
  if (runtime::count_hooks(tensor) != standing.hooks) {
    throw Untraceable("puts a hook or retain_grad() on a tensor that it did not make. Do that outside the function.");
  }
  if (ledger.ran_backward && has_unwatched_hooks(tensor, declared)) {
    throw Untraceable(
        "runs a backward pass while an input has a hook that must run on every call, as DistributedDataParallel's do. "
        "Compile the module, and call backward() outside.");
  }
}

}  // namespace

std::vector<at::Tensor> find_new_gradients(Ledger& ledger, const Declarations& declared) {
  std::vector<at::Tensor> gradients;
  for (size_t i = 0; i < ledger.standings.all().size(); ++i) {
    const Standing standing = ledger.standings.all()[i];
    const at::Tensor tensor(standing.tensor.lock());
    // Where nobody declares the state, the function may have used only a tensor's `.data` or its `.grad`.
    const bool is_undeclared =
        declared.state_is_hidden && tensor.defined() && (is_plain(tensor) || wrappers::family_of(tensor) != nullptr);
    if (!standing.has_changed() && !is_undeclared) continue;
    if (!ledger.is_known(tensor)) ledger.meet(tensor);
    const at::Tensor& gradient = gradient_of(tensor);
    if (standing.keeps_gradient(tensor) || !gradient.defined()) continue;
    if (gradient.requires_grad()) {
      throw Untraceable("leaves a .grad that has a history. Use torch.autograd.grad() with create_graph=True instead.");
    }
    gradients.push_back(gradient);
  }
  return gradients;
}

std::vector<runtime::WeakTensor> find_unnoticed(const Ledger& ledger) {
  std::vector<runtime::WeakTensor> unnoticed;
  for (const Standing& standing : ledger.standings.all()) {
    const bool may_have_changed = standing.has_changed() || (ledger.ran_backward && standing.requires_grad);
    if (standing.is_late && may_have_changed && !standing.tensor.expired()) unnoticed.push_back(standing.tensor);
  }
  return unnoticed;
}

void bind_standings(const Ledger& ledger, const Declarations& declared, std::span<const Outsider* const> inputs,
                    runtime::Boundary& boundary) {
  const std::unordered_map<const c10::TensorImpl*, int> results = declared.result_positions();
  for (int input = 0; input < std::ssize(inputs); ++input) {
    const at::Tensor tensor(inputs[input]->tensor.lock());
    if (!tensor.defined()) continue;
    const Standing& standing = ledger.standings.of(inputs[input]->tensor);
    check_hooks(ledger, declared, tensor, standing);
    runtime::TensorGuard& guard = boundary.guards.tensors[input];
    if (ledger.ran_backward) guard.hooks = standing.hooks;
    if (declared.ignores_gradients && !ledger.ran_backward && !standing.has_changed()) guard.has_grad.reset();
    if (ledger.recording.buffers[inputs[input]->buffer].input != input) continue;

    if (standing.history.is_valid() && !runtime::has_history(tensor)) {
      throw Untraceable("calls detach_() on a tensor that outlives it. Do that outside the function.");
    }
    const bool is_rebased = !tensor.is_view() && node_of(tensor) != standing.history.function.get();
    guard.refuses_view = is_rebased;
    if (!is_rebased && tensor.requires_grad() != standing.requires_grad)
      boundary.flags.push_back({input, tensor.requires_grad()});
    if (standing.keeps_gradient(tensor)) continue;
    const at::Tensor& gradient = gradient_of(tensor);
    boundary.gradient_writes.push_back(
        {input, gradient.defined() ? results.at(gradient.unsafeGetTensorImpl()) : -1, standing.discards_gradient});
  }
}

}  // namespace fusee::tracing
