#include "trace/gradients/pass_writer.h"

#include <ATen/ops/ones_like.h>

#include "trace/placement.h"

namespace fusee::tracing {

/// Gradients mostly come in the layout of their tensor. What kind a wrapper's is, its own `ones_like` tells best.
std::vector<at::Tensor> PassWriter::begin(std::span<const at::Tensor> models) {
  Recording::Pass& recorded = ledger_->recording.passes.emplace_back();
  recorded.begin = ledger_->recording.steps.size();
  Backward::Pass& pass = passes_.emplace_back();
  std::vector<at::Tensor> tangents;
  for (const at::Tensor& model : models) {
    Opened opened = open(model.defined() && !is_plain(model) ? at::ones_like(model) : model);
    Backward::Bundle& bundle = pass.tangents.emplace_back();
    for (at::Tensor& part : opened.parts) {
      add_part(opened, part, bundle, recorded.tangents,
               [&] { return *ledger_->proxies->alias_of(part = at::ones_like(part)); });
    }
    if (opened.form) opened.parts = {opened.form->put_together({opened.parts.data(), opened.parts.size()})};
    tangents.push_back(opened.parts.empty() ? at::Tensor() : opened.parts.front());
  }
  return tangents;
}

void PassWriter::end(std::span<const at::Tensor> gradients) {
  for (const at::Tensor& gradient : gradients) {
    const Opened opened = open(gradient);
    Backward::Bundle& bundle = passes_.back().gradients.emplace_back();
    for (const at::Tensor& part : opened.parts) {
      add_part(opened, part, bundle, ledger_->recording.passes.back().gradients, [&] { return fresh_alias(part); });
    }
  }
}

std::vector<Backward::Pass> PassWriter::bind(std::span<const int> input_of) const {
  std::vector<Backward::Pass> passes = passes_;
  for (Backward::Pass& pass : passes) {
    for (std::vector<Backward::Bundle>* bundles : {&pass.tangents, &pass.gradients}) {
      for (Backward::Bundle& bundle : *bundles) {
        for (int& input : bundle.inputs) input = input >= 0 ? input_of[input] : -1;
      }
    }
  }
  return passes;
}

Opened PassWriter::open(const at::Tensor& gradient) const {
  if (!gradient.defined()) return {};
  if (wrappers::family_of(gradient) == nullptr) return {nullptr, {gradient}};
  ledger_->has_wrappers = true;
  Opened opened = open_wrapper(gradient);
  if (!opened.form->follows_parts()) {
    for (const at::Tensor& part : opened.parts) ledger_->pin(part);
  }
  return opened;
}

/// That of a gradient, or of its copy, as the recording's pass must have it.
AliasId PassWriter::fresh_alias(const at::Tensor& part) const {
  const AliasId alias = [&] {
    const Proxies::Alert quiet(*ledger_->proxies, nullptr);
    return ledger_->use(part);
  }();
  const bool is_older =
      std::cmp_less(ledger_->buffer_of(alias), *ledger_->rehearsal) || ledger_->usage_of(alias).is_outsider;
  if (!is_older && is_dense(ledger_->placed(alias))) return alias;
  return *ledger_->proxies->alias_of(part.clone(c10::MemoryFormat::Contiguous));
}

/// A part of a wrapper that holds no numbers describes its structure, and must be the very input that it was.
void PassWriter::add_part(const Opened& opened, const at::Tensor& part, Backward::Bundle& bundle,
                          std::vector<AliasId>& aliases, c10::function_ref<AliasId()> alias) const {
  const bool is_structure = opened.form && !part.is_floating_point() && !part.is_complex();
  if (is_structure && ledger_->outsider_of(part) < 0) {
    throw Untraceable("has a gradient that is a wrapper around integers of its own making. Pass those in.");
  }
  bundle.form = opened.form;
  bundle.inputs.push_back(is_structure ? ledger_->outsider_of(part) : -1);
  bundle.parts.push_back(static_cast<int>(aliases.size()));
  aliases.push_back(is_structure ? kNoAlias : alias());
}

}  // namespace fusee::tracing
