#include "trace/gradients/standings.h"

#include <torch/csrc/autograd/variable.h>

namespace fusee::tracing {
namespace {

/// Not `gradient_edge`, which rebuilds the node of a view, and can throw.
torch::autograd::Edge history_of(const at::Tensor& tensor) {
  const torch::autograd::AutogradMeta* meta = torch::autograd::impl::get_autograd_meta(tensor);
  return meta != nullptr ? torch::autograd::Edge(meta->grad_fn_, meta->output_nr_) : torch::autograd::Edge();
}

}  // namespace

bool Standing::keeps_gradient(const at::Tensor& now) const {
  return ignores_gradient || gradient_of(now).unsafeGetTensorImpl() == gradient._unsafe_get_target();
}

bool Standing::has_changed() const {
  const at::Tensor now(tensor.lock());
  return now.defined() && (now.requires_grad() != requires_grad || !keeps_gradient(now));
}

const Standing& Standings::note(const at::Tensor& tensor, bool is_late) {
  const auto [position, is_new] = positions_.emplace(tensor.unsafeGetTensorImpl(), all_.size());
  if (is_new) {
    all_.push_back({.tensor = runtime::WeakTensor(tensor.getIntrusivePtr()),
                    .gradient = runtime::WeakTensor(gradient_of(tensor).getIntrusivePtr()),
                    .history = history_of(tensor),
                    .has_gradient = gradient_of(tensor).defined(),
                    .requires_grad = tensor.requires_grad(),
                    .hooks = runtime::count_hooks(tensor),
                    .version = runtime::version_of(tensor.unsafeGetTensorImpl()->version_counter()),
                    .is_late = is_late});
  }
  return all_[position->second];
}

void Standings::on_operator() {
  if (std::exchange(has_begun_, true)) return;
  for (Standing& standing : all_) standing.discards_gradient = standing.has_gradient && standing.gradient.expired();
}

void Standings::ignore_gradients() {
  for (Standing& standing : all_) standing.ignores_gradient = true;
}

}  // namespace fusee::tracing
