#include <ATen/ops/full.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>
#include <fusee/optim.h>
#include <fusee/state.h>

namespace fusee {
namespace {

at::Tensor total_norm(const std::vector<at::Tensor>& gradients, double order) {
  // libtorch counts the gradients then, whatever is in them.
  if (gradients.empty() || order == 0) return at::full({}, static_cast<double>(gradients.size()));
  std::vector<at::Tensor> norms;
  norms.reserve(gradients.size());
  for (const at::Tensor& gradient : gradients) norms.push_back(gradient.norm(order));
  return norms.size() == 1 ? norms.front() : at::stack(norms).norm(order);
}

}  // namespace

at::Tensor clip_grad_norm_(const std::vector<at::Tensor>& parameters, const c10::SymFloat& max_norm, double norm_type,
                           bool error_if_nonfinite) {
  const c10::NoGradGuard no_grad;
  std::vector<at::Tensor> gradients;
  for (const at::Tensor& parameter : parameters) {
    watch(parameter);
    if (parameter.grad().defined()) gradients.push_back(parameter.grad());
  }
  at::Tensor norm = total_norm(gradients, norm_type);
  TORCH_CHECK(!error_if_nonfinite || norm.isfinite().item<bool>(), "The gradients' total norm of order ", norm_type,
              " is non-finite, so they cannot be clipped.");
  const at::Tensor scale = at::full_like(norm, max_norm).div(norm.add(1e-6)).clamp_max(1);
  for (const at::Tensor& gradient : gradients) gradient.mul_(scale);
  return norm;
}

}  // namespace fusee
