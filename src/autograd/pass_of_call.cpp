#include "autograd/pass_of_call.h"

#include <torch/csrc/autograd/saved_variable.h>

#include <algorithm>

#include "fusee/error.h"
#include "runtime/journal.h"
#include "support/embedder.h"
#include "trace/limits.h"

namespace fusee::autograd {
namespace {

using Bundle = tracing::Backward::Bundle;

/// Undefined if no plain tensor can stand for it, as for a batch of gradients under `vmap`.
at::Tensor conform_gradient(at::Tensor gradient, const runtime::Layout& layout) {
  if (gradient.is_sparse()) gradient = gradient.to_dense();
  const bool is_lazy = gradient.is_conj() || gradient.is_neg() || gradient._is_zerotensor();
  if (!(is_lazy || tracing::is_plain(gradient)) || runtime::has_tangent(gradient)) return {};
  if (gradient.sizes() != c10::IntArrayRef(layout.sizes)) return {};
  const bool fits =
      !is_lazy && gradient.scalar_type() == layout.dtype && runtime::has_shape(*gradient.unsafeGetTensorImpl(), layout);
  return fits ? gradient : runtime::copy_as(gradient, layout);
}

bool share_a_reader(const BackwardPass::Plan& a, const BackwardPass::Plan& b) {
  return std::ranges::any_of(a.slice.readers,
                             [&](int reader) { return std::ranges::binary_search(b.slice.readers, reader); });
}

}  // namespace

PassOfCall::PassOfCall(const Forward& forward, int index)
    : derivative_(forward.derivative),
      pass_(&derivative_->passes[index]),
      bundles_(&derivative_->backward.passes[index]),
      free_(forward.free) {
  saved_.reserve(pass_->needs().size());
  for (const int need : pass_->needs()) saved_.push_back(forward.saved[need]);
  for (const std::optional<runtime::Shape>& shape : pass_->tangents()) {
    layouts_.push_back(shape ? std::optional(shape->at(forward.registers)) : std::nullopt);
  }
  for (const std::vector<Bundle>* bundles : {&bundles_->tangents, &bundles_->gradients}) {
    for (const Bundle& bundle : *bundles) {
      for (size_t part = 0; bundle.form && part < bundle.parts.size(); ++part) {
        if (const int input = bundle.inputs[part]; input >= 0) structure_.emplace_back(input, (*forward.inputs)[input]);
      }
    }
  }
}

const PassOfCall::Plan& PassOfCall::plan_for(std::span<const at::Tensor> tangents,
                                             c10::function_ref<bool(size_t)> wanted) const {
  Request request;
  for (size_t slot = 0; slot < tangents.size(); ++slot) {
    request.present.resize(request.present.size() + bundles_->tangents[slot].parts.size(), tangents[slot].defined());
  }
  for (size_t edge = 0; edge < bundles_->gradients.size(); ++edge) {
    request.wanted.resize(request.wanted.size() + bundles_->gradients[edge].parts.size(), wanted(edge));
  }
  const Plan& plan = pass_->plan_for(request);
  const auto has_freed = [&](const Plan* spent) { return share_a_reader(*spent, plan); };
  TORCH_CHECK(std::ranges::none_of(spent_, has_freed), torch::autograd::ERR_BACKWARD_TWICE);
  for (const int need : plan.slice.needs) {
    const SavedTensor& saved = saved_[position_of(need)];
    TORCH_CHECK(saved.tensor.defined(), torch::autograd::ERR_BACKWARD_TWICE);
    TORCH_CHECK(runtime::version_of(saved.counter) == saved.version,
                "one of the variables needed for gradient computation has been modified by an inplace operation: [",
                saved.tensor.toString(), " ", saved.tensor.sizes(), "], which ", derivative_->name,
                " has saved, is at version ", runtime::version_of(saved.counter), "; expected version ", saved.version,
                " instead.");
  }
  return plan;
}

void PassOfCall::fill_absent(std::span<at::Tensor> tangents) const {
  for (size_t slot = 0; bundles_->takes_zeros && slot < tangents.size(); ++slot) {
    const runtime::Layout* layout = layout_of(slot);
    if (layout != nullptr && !tangents[slot].defined()) tangents[slot] = runtime::empty_as(*layout).zero_();
  }
}

std::optional<std::vector<at::Tensor>> PassOfCall::run(const Plan& plan, std::span<const at::Tensor> tangents,
                                                       bool frees) {
  if (c10::GradMode::is_enabled()) return std::nullopt;
  std::vector<at::Tensor> gradients(bundles_->gradients.size());
  if (plan.slice.gradients.empty()) return gradients;
  runtime::Tensors parts(layouts_.size());
  for (size_t slot = 0; slot < tangents.size(); ++slot) {
    if (tangents[slot].defined() && !take_apart(bundles_->tangents[slot], tangents[slot], parts)) return std::nullopt;
  }
  runtime::Tensors inputs;
  for (const int need : plan.slice.saved) inputs.push_back(saved_[position_of(need)].tensor);
  for (const int part : plan.slice.tangents) inputs.push_back(std::move(parts[part]));
  if (frees) drop_saved(plan);
  const runtime::Journal journal;
  runtime::Tensors outputs;
  if (plan.run(inputs, free_, outputs) != runtime::Outcome::Done) return std::nullopt;
  parts.assign(plan.request.wanted.size(), {});
  for (size_t i = 0; i < outputs.size(); ++i) parts[plan.slice.gradients[i]] = std::move(outputs[i]);
  std::ranges::transform(bundles_->gradients, gradients.begin(),
                         [&](const Bundle& bundle) { return put_together(bundle, parts); });
  return gradients;
}

void PassOfCall::free_after(const Plan& plan) {
  spent_.push_back(&plan);
  drop_saved(plan);
}

void PassOfCall::drop_saved(const Plan& plan) {
  for (const int need : plan.frees) saved_[position_of(need)] = {};
}

void PassOfCall::fail() const {
  *derivative_->differentiated_twice = true;
  Embedder::current().raise_in_backward(Error(c10::str(
      "fusee: this backward pass through ", derivative_->name,
      " has create_graph=True, or gradients that are no plain tensors, and so must run the function's operators "
      "again. They do not make up all of its graph: it has a custom autograd Function, a hook, a checkpoint, a "
      "wrapper tensor or a backward pass of its own. Later calls run eagerly. Take the derivative inside the "
      "compiled function.")));
  std::terminate();
}

const runtime::Layout* PassOfCall::layout_of(size_t slot) const {
  const Bundle& bundle = bundles_->tangents[slot];
  return bundle.form || bundle.parts.empty() ? nullptr : &*layouts_[bundle.parts.front()];
}

size_t PassOfCall::position_of(int need) const {
  return std::ranges::lower_bound(pass_->needs(), need) - pass_->needs().begin();
}

/// Fills in its parts. A gradient of another form than a wrapper's is copied into one, by that wrapper's own `copy_`.
bool PassOfCall::take_apart(const Bundle& bundle, const at::Tensor& tangent, runtime::Tensors& parts) const {
  runtime::Tensors found;
  if (!bundle.form) {
    found.push_back(tangent);
  } else if (!bundle.form->take_apart(tangent, found)) {
    for (const int part : bundle.parts) {
      if (layouts_[part]) parts[part] = runtime::empty_as(*layouts_[part]);
    }
    found.clear();
    if (!bundle.form->take_apart(put_together(bundle, parts).copy_(tangent), found)) return false;
  }
  for (size_t i = 0; i < bundle.parts.size(); ++i) {
    const std::optional<runtime::Layout>& layout = layouts_[bundle.parts[i]];
    if (!layout) continue;
    parts[bundle.parts[i]] = conform_gradient(found[i], *layout);
    if (!parts[bundle.parts[i]].defined()) return false;
  }
  return true;
}

/// Undefined if a part is.
at::Tensor PassOfCall::put_together(const Bundle& bundle, runtime::Tensors& parts) const {
  if (!bundle.form) return bundle.parts.empty() ? at::Tensor() : std::move(parts[bundle.parts.front()]);
  runtime::Tensors own;
  for (size_t i = 0; i < bundle.parts.size(); ++i) {
    const auto input = std::ranges::find(structure_, bundle.inputs[i], [](const auto& entry) { return entry.first; });
    if (!own.emplace_back(input != structure_.end() ? input->second : parts[bundle.parts[i]]).defined()) return {};
  }
  return bundle.form->put_together(own);
}

}  // namespace fusee::autograd
