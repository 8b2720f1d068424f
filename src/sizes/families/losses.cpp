// The loss functions that are operators of their own.
#include <ATen/core/Reduction.h>

#include "sizes/broadcast.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

Result reduce_loss(Site& site, const Result& losses) {
  return site.read<int64_t>("reduction") == at::Reduction::None ? losses : scalar(site);
}

/// The target and the weights expand to x.
Result loss_per_element(Site& site, const Tensor& x) {
  for (const Tensor& operand : site.tensors()) expanded(site, operand, x.sizes);
  return reduce_loss(site, same_layout(site, x));
}

Result cross_entropy(Site& site, const Tensor& model, const Tensor& other) {
  site.require_equal(model.sizes, other.sizes);
  return loss_per_element(site, model);
}

/// There is one class in `target` per sample. The classes lie along dimension 1 of a batch of scores.
void require_classes(const Site& site, const Tensor& scores, const Tensor& target) {
  const int dim = scores.rank() < 2 ? 0 : 1;
  if (const auto weight = site.read<OptionalTensor>("weight")) site.require_equal(weight->numel(), scores.size(dim));
  if (scores.rank() > 2) {
    site.require_equal(target.sizes, Exprs{scores.size(0), scores.size(2), scores.size(3)});
  } else {
    site.require_equal(target.numel(), dim == 0 ? 1 : scores.size(0));
  }
}

Results negative_log_likelihood(Site& site, const Tensor& scores, const Tensor& target) {
  require_classes(site, scores, target);
  return {reduce_loss(site, scores.rank() < 2 ? Exprs() : target.sizes), scalar(site)};
}

Result multi_margin(Site& site, const Tensor& scores, const Tensor& target) {
  require_classes(site, scores, target);
  return reduce_loss(site, target.sizes);
}

}  // namespace

void add_losses(Table& table) {
  table.add("mse_loss smooth_l1_loss huber_loss", [](Site& site) { return reduce_loss(site, pointwise(site)); });
  table.add("soft_margin_loss", loss_per_element);
  table.add("binary_cross_entropy", cross_entropy);
  table.add("binary_cross_entropy_with_logits",
            [](Site& site, const Tensor& x, const Tensor& target) { return cross_entropy(site, target, x); });
  table.add("nll_loss_forward nll_loss2d_forward", negative_log_likelihood);
  table.add("multi_margin_loss", multi_margin);
}

}  // namespace fusee::sizes
