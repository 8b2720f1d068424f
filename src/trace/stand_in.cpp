#include "trace/stand_in.h"

#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/csrc/autograd/variable.h>

namespace fusee::trace {
namespace {

/// The proxy was written with values that need a gradient. The copy moves no element, as both have the same.
void take_history(const at::Tensor& original, const at::Tensor& proxy) {
  c10::VariableVersion counter = original.unsafeGetTensorImpl()->version_counter();
  const uint32_t version = counter.current_version();
  const c10::AutoGradMode grad_mode(true);
  original.copy_(proxy);
  counter.set_version(version);
}

/// The proxy was made a leaf: what a later backward pass sends it must reach the original.
void take_place_as_leaf(const at::Tensor& original, const at::Tensor& proxy) {
  original.set_requires_grad(true);
  const c10::intrusive_ptr<torch::autograd::Node> node = torch::autograd::impl::try_get_grad_accumulator(proxy);
  if (auto* accumulator = dynamic_cast<torch::autograd::AccumulateGrad*>(node.get())) {
    accumulator->variable = original;
    torch::autograd::impl::set_grad_accumulator(original, c10::weak_intrusive_ptr<torch::autograd::Node>(node));
  }
}

}  // namespace

StandIn::StandIn(at::Tensor original, at::Tensor proxy)
    : original_(std::move(original)),
      proxy_(std::move(proxy)),
      geometry_(runtime::Geometry::of(proxy_)),
      storage_(proxy_.storage()) {}

void StandIn::hand_back() const {
  if (!proxy_.storage().is_alias_of(storage_) || runtime::Geometry::of(proxy_) != geometry_) {
    original_.unsafeGetTensorImpl()->shallow_copy_from(proxy_.getIntrusivePtr());
  }
  if (proxy_.grad_fn()) {
    take_history(original_, proxy_);
  } else if (proxy_.requires_grad()) {
    take_place_as_leaf(original_, proxy_);
  }
  if (const at::Tensor& gradient = proxy_.unsafeGetTensorImpl()->grad(); gradient.defined()) {
    original_.mutable_grad() = gradient;
  }
}

}  // namespace fusee::trace
