#include "trace/stand_ins.h"

#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/csrc/autograd/variable.h>

#include "trace/limits.h"

namespace fusee::tracing {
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

void hand_back_autograd(const at::Tensor& original, const at::Tensor& proxy) {
  if (proxy.grad_fn()) {
    take_history(original, proxy);
  } else if (proxy.requires_grad()) {
    take_place_as_leaf(original, proxy);
  }
  if (const at::Tensor& gradient = proxy.unsafeGetTensorImpl()->grad(); gradient.defined()) {
    original.mutable_grad() = gradient;
  }
}

}  // namespace

at::Tensor StandIns::make(const at::Tensor& original, c10::function_ref<graph::Placed()> generalise) {
  const Entry*& entry = by_original_[original.unsafeGetTensorImpl()];
  if (entry == nullptr) {
    const int outsider = ledger_->add_outsider(original, generalise());
    const at::Tensor stand_in = ledger_->proxies->wrap(original, ledger_->outsiders[outsider].alias);
    entry = &(entries_[stand_in.unsafeGetTensorImpl()] = {original, stand_in, outsider});
  }
  return entry->stand_in;
}

int StandIns::outsider_of(const at::Tensor& tensor) const {
  const Entry* entry = find(tensor);
  return entry != nullptr ? entry->outsider : -1;
}

void StandIns::hand_back() {
  for (auto& [address, entry] : entries_) {
    const at::Tensor stand_in = std::move(entry.stand_in);
    Outsider& outsider = ledger_->outsiders[entry.outsider];
    outsider.alias = *ledger_->proxies->alias_of(stand_in);
    if (!ledger_->lies_in(stand_in, outsider.buffer) ||
        runtime::Geometry::of(stand_in) != ledger_->recording.buffers[outsider.buffer].first) {
      entry.original.unsafeGetTensorImpl()->shallow_copy_from(stand_in.getIntrusivePtr());
    }
    hand_back_autograd(entry.original, stand_in);
  }
}

at::Tensor StandIns::for_caller(const at::Tensor& result) {
  if (const Entry* entry = find(result)) return entry->original;
  const Entry* base = result.is_view() && !result.requires_grad() ? find(result._base()) : nullptr;
  if (base == nullptr || !is_plain(result) || base->original.dtype() != result.dtype() ||
      !base->original.is_alias_of(result)) {
    return result;
  }
  at::Tensor& view = views_for_caller_[result.unsafeGetTensorImpl()];
  if (!view.defined()) view = base->original.as_strided(result.sizes(), result.strides(), result.storage_offset());
  return view;
}

const StandIns::Entry* StandIns::find(const at::TensorBase& stand_in) const {
  const auto found = entries_.find(stand_in.unsafeGetTensorImpl());
  return found == entries_.end() ? nullptr : &found->second;
}

}  // namespace fusee::tracing
