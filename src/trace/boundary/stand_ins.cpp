#include "trace/boundary/stand_ins.h"

#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/csrc/autograd/variable.h>

#include "trace/gradients/history.h"
#include "trace/limits.h"

namespace fusee::tracing {
namespace {

/// The proxy was written with values that need a gradient. A view passes that on to its base by a copy, which moves
/// no element.
void take_history(const at::Tensor& original, const at::Tensor& proxy) {
  if (!original.is_view()) {
    torch::autograd::impl::rebase_history(original, torch::autograd::impl::gradient_edge(proxy));
    return;
  }
  c10::VariableVersion counter = original.unsafeGetTensorImpl()->version_counter();
  const uint32_t version = counter.current_version();
  const c10::AutoGradMode grad_mode(true);
  original.copy_(proxy);
  counter.set_version(version);
}

/// The proxy was made a leaf: what a later backward pass sends it must reach the original.
void take_place_as_leaf(const at::Tensor& original, const at::Tensor& proxy) {
  original.set_requires_grad(true);
  for (auto& hook : std::exchange(torch::autograd::impl::hooks(proxy), {})) {
    torch::autograd::impl::add_hook(original, std::move(hook));
  }
  const c10::intrusive_ptr<torch::autograd::Node> node = torch::autograd::impl::try_get_grad_accumulator(proxy);
  if (auto* accumulator = dynamic_cast<torch::autograd::AccumulateGrad*>(node.get())) {
    accumulator->variable = original;
    torch::autograd::impl::set_grad_accumulator(original, c10::weak_intrusive_ptr<torch::autograd::Node>(node));
  }
}

/// The node checks the sizes of its gradients, so it gets the symbolic ones until the history is settled.
void share_history(const at::Tensor& original, const at::Tensor& proxy, c10::SymIntArrayRef sizes) {
  const Edge edge = torch::autograd::impl::gradient_edge(original);
  torch::autograd::impl::set_gradient_edge(proxy, edge);
  edge.function->mutable_input_metadata(edge.input_nr).mutable_shape_as_dim_vector().assign(sizes.begin(), sizes.end());
}

void hand_back_autograd(const at::Tensor& original, const at::Tensor& proxy, const Node* first_node) {
  if (node_of(proxy) == nullptr && first_node != nullptr) {
    original.detach_();
  } else if (node_of(proxy) != first_node) {
    take_history(original, proxy);
  } else if (is_leaf_with_gradient(proxy)) {
    take_place_as_leaf(original, proxy);
  } else if (proxy.retains_grad()) {
    original.retain_grad();
  } else if (first_node == nullptr && original.requires_grad()) {
    original.set_requires_grad(false);
  }
  if (gradient_of(proxy).defined()) original.mutable_grad() = gradient_of(proxy);
}

}  // namespace

at::Tensor StandIns::make(const at::Tensor& original, c10::function_ref<at::Tensor()> add) {
  const Entry*& entry = by_original_[original.unsafeGetTensorImpl()];
  if (entry == nullptr) {
    const at::Tensor stand_in = add();
    const AliasId* alias = ledger_->proxies->alias_of(stand_in);
    if (runtime::has_history(original)) {
      share_history(original, stand_in,
                    alias != nullptr ? SymbolicGeometry(*ledger_->symbols, ledger_->placed(*alias)).sizes()
                                     : stand_in.sym_sizes());
    } else if (original.requires_grad()) {
      stand_in.set_requires_grad(true);
    }
    entry = &(entries_[stand_in.unsafeGetTensorImpl()] = {original, stand_in, ledger_->outsider_of(stand_in),
                                                          node_of(stand_in)});
  }
  return entry->stand_in;
}

bool StandIns::can_stand_for(const at::Tensor& original) {
  if (gradient_of(original).defined()) return false;
  if (!original.requires_grad()) return true;
  if (runtime::count_hooks(original) > 0) return false;
  if (!runtime::has_history(original)) return is_leaf_with_gradient(original) && !runtime::has_accumulator(original);
  // The node of a view is built anew once its base has been written, which may throw.
  const torch::autograd::DifferentiableViewMeta* view = torch::autograd::impl::get_view_autograd_meta(original);
  return !original.is_view() || view->get_attr_version() == original._version();
}

void StandIns::hand_back() {
  for (auto& [address, entry] : entries_) {
    const at::Tensor stand_in = std::move(entry.stand_in);
    Outsider& outsider = ledger_->outsiders[entry.outsider];
    if (const AliasId* alias = ledger_->proxies->alias_of(stand_in)) {
      outsider.alias = *alias;
      if (!ledger_->lies_in(stand_in, outsider.buffer) ||
          runtime::Geometry::of(stand_in) != ledger_->recording.buffers[outsider.buffer].first) {
        entry.original.unsafeGetTensorImpl()->shallow_copy_from(stand_in.getIntrusivePtr());
      }
    }
    hand_back_autograd(entry.original, stand_in, entry.node);
  }
}

at::Tensor StandIns::for_caller(const at::Tensor& result) {
  if (const Entry* entry = find(result)) return entry->original;
  const Entry* base =
      result.is_view() && result.requires_grad() == runtime::has_history(result) ? find(result._base()) : nullptr;
  if (base == nullptr || !is_plain(result) || !is_plain(base->original) || base->original.dtype() != result.dtype() ||
      !base->original.is_alias_of(result)) {
    return result;
  }
  at::Tensor& view = views_for_caller_[result.unsafeGetTensorImpl()];
  if (view.defined()) return view;
  view = base->original.as_strided(result.sizes(), result.strides(), result.storage_offset());
  if (result.requires_grad())
    torch::autograd::impl::set_gradient_edge(view, torch::autograd::impl::gradient_edge(result));
  return view;
}

const StandIns::Entry* StandIns::find(const at::TensorBase& stand_in) const {
  const auto found = entries_.find(stand_in.unsafeGetTensorImpl());
  return found == entries_.end() ? nullptr : &found->second;
}

}  // namespace fusee::tracing
