// The loss functions that are operators of their own, and their gradients. The others arrive as their parts.
#include <ATen/core/Reduction.h>

#include "ops/functions.h"
#include "ops/limits.h"
#include "ops/power.h"
#include "ops/reduce.h"
#include "ops/selection.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

using enum Promotion;

Value total(Value x) { return reshape(sum(x, dims_of(x)), {}); }

Value reduce_loss(Value losses, int64_t reduction) {
  if (reduction == at::Reduction::None) return losses;
  return reduction == at::Reduction::Sum ? total(losses) : total(losses) / losses.numel();
}

/// The weight of each of the losses, which have the sizes of x, in what `reduce_loss` makes of them.
Scalar share(Value x, int64_t reduction) {
  return reduction == at::Reduction::Mean && !x.is_empty() ? 1 / Scalar(x.graph(), x.numel()) : 1;
}

Value weighted(Value losses, std::optional<Value> weight) { return weight ? losses * *weight : losses; }

/// The entry of `weight` for each class in `classes`.
Value class_weights(Value weight, Value classes) {
  Selection entries(classes.sizes(), {0});
  entries.at.front() = classes;
  return gather(reshape(weight, {weight.numel()}), entries).widened();
}

/// The score of each sample's class. The classes lie along `dim` of the scores; `classes` lacks that dimension.
Value class_scores(Value scores, int dim, Value classes) {
  Selection entries(classes.sizes(), axes(classes.sizes()));
  entries.at.insert(entries.at.begin() + dim, classes);
  return gather(scores, entries).widened();
}

struct Targets {
  int dim;        ///< Of the scores, along which the classes lie.
  Value counts;   ///< Whether each sample is not ignored.
  Value classes;  ///< Zero for those that are.
};

Targets targets_of(Value scores, Value given, const Expr& ignore_index) {
  const int dim = scores.rank() == 1 ? 0 : 1;
  const Value target = (dim == 0 ? reshape(given, {}) : given).to(c10::kLong);
  const Value counts = target != ignore_index;
  return {dim, counts, checked_index(where(counts, target, 0), scores.size(dim))};
}

Values negative_log_likelihood(Value scores, Value target, std::optional<Value> weight, int64_t reduction,
                               const Expr& ignore_index) {
  const auto [dim, counts, classes] = targets_of(scores, target, ignore_index);
  const Value picked = class_scores(scores, dim, classes);
  const Value weights = weight ? class_weights(*weight, classes) : picked.constant(1);
  const Value terms = -(weight ? picked * weights : picked);
  const Value losses = where(counts, terms, 0);
  if (reduction == at::Reduction::None && dim == 1) return {losses, picked.constant(0)};
  const Value total_weight = total(where(counts, weights, 0));
  return {reduction == at::Reduction::Mean ? total(losses) / total_weight : total(losses), total_weight};
}

/// A comparison in place of a scatter, so that the gradient of a softmax before it need not read it from memory.
Value negative_log_likelihood_backward(Value grad, Value scores, Value target, std::optional<Value> weight,
                                       int64_t reduction, const Expr& ignore_index, Value total_weight) {
  const auto [dim, counts, classes] = targets_of(scores, target, ignore_index);
  Value slope = -(grad.numel() == 1 ? reshape(grad, {}) : grad);
  if (reduction == at::Reduction::Mean) slope = slope / reshape(total_weight, {});
  if (weight) slope = slope.widened() * class_weights(*weight, classes);
  const Expr count = scores.size(dim);
  const Value is_target = narrowed(coordinate(scores, dim), count) == unsqueeze(narrowed(classes, count), dim);
  return where(is_target, unsqueeze(where(counts, slope, 0), dim), 0);
}

Value multi_margin(Value given, Value target, const Scalar& exponent, const Scalar& margin, std::optional<Value> weight,
                   int64_t reduction) {
  decline_unless(exponent == 1 || exponent == 2);
  const Value scores = reshape(given, {target.numel(), given.size(-1)}).widened();
  const Value classes = checked_index(reshape(target, {target.numel()}), scores.size(1));
  const Value excess = fitting(margin, given.dtype()) - unsqueeze(class_scores(scores, 1, classes), 1) + scores;
  const Value counts = (excess > 0) & (coordinate(scores, 1) != unsqueeze(classes, 1));
  Value losses = reshape(mean(where(counts, power(excess, exponent), 0), {1}), classes.sizes());
  if (weight) losses = losses * class_weights(*weight, classes);
  return reduce_loss(given.rank() < 2 ? reshape(losses, target.sizes()) : losses, reduction);
}

Value smooth_l1(Value x, Value target, int64_t reduction, double beta) {
  const Value error = abs(x - target);
  return reduce_loss(where(error < beta, 0.5 * error * error / beta, error - 0.5 * beta), reduction);
}

Value huber(Value x, Value target, int64_t reduction, double delta) {
  const Value error = abs(x - target);
  return reduce_loss(where(error < delta, 0.5 * error * error, delta * (error - 0.5 * delta)), reduction);
}

Value binary_cross_entropy(Value x, Value target, std::optional<Value> weight, int64_t reduction) {
  require((x >= 0) & (x <= 1) & (target >= 0) & (target <= 1));
  constexpr int kLowestLog = -100;
  const Value losses = (target - 1) * at_least(log1p(-x), kLowestLog) - target * at_least(log(x), kLowestLog);
  return reduce_loss(weighted(losses, std::move(weight)), reduction);
}

Value binary_cross_entropy_with_logits(Value x, Value target, std::optional<Value> weight,
                                       std::optional<Value> positive_weight, int64_t reduction) {
  const Value surprise = positive_weight ? log_sigmoid(x) * ((*positive_weight - 1) * target + 1) : log_sigmoid(x);
  return reduce_loss(weighted((1 - target) * x - surprise, std::move(weight)), reduction);
}

Value mse_backward(Value grad, Value x, Value target, int64_t reduction) {
  return (x - target) * (2 * share(x, reduction)) * grad;
}

Value soft_margin_backward(Value grad, Value x, Value target, int64_t reduction) {
  const Value odds = exp(-x * target);
  return target * odds * -share(x, reduction) / (odds + 1) * grad;
}

Value smooth_l1_backward(Value grad, Value x, Value target, int64_t reduction, double beta) {
  const Value error = x - target;
  const Value sign = where(error > 0, 1, error.constant(-1));
  return scaled(where(abs(error) >= beta, sign, error / beta), share(x, reduction)) * grad;
}

Value huber_backward(Value grad, Value x, Value target, int64_t reduction, double delta) {
  return scaled(clamp(x - target, -delta, delta), share(x, reduction)) * grad;
}

Value binary_cross_entropy_backward(Value grad, Value x, Value target, std::optional<Value> weight, int64_t reduction) {
  constexpr float kLeastVariance = 1e-12F;
  const Value slopes = weighted(grad * (x - target) / at_least((1 - x) * x, kLeastVariance), std::move(weight));
  return reduction == at::Reduction::Mean ? slopes / x.numel() : slopes;
}

void add_loss_gradients(Table& table) {
  table.add("nll_loss_backward nll_loss2d_backward", negative_log_likelihood_backward);
  table.pointwise("mse_loss_backward", Common, mse_backward);
  table.pointwise("soft_margin_loss_backward", Common, soft_margin_backward);
  table.pointwise("smooth_l1_loss_backward", Common, smooth_l1_backward);
  table.pointwise("huber_loss_backward", Common, huber_backward);
  table.pointwise("binary_cross_entropy_backward", Common, binary_cross_entropy_backward);
}

}  // namespace

void add_losses(Table& table) {
  add_loss_gradients(table);
  table.add("nll_loss_forward nll_loss2d_forward", negative_log_likelihood);
  table.add("multi_margin_loss", multi_margin);
  table.pointwise("mse_loss", Common,
                  [](Value x, Value target, int64_t reduction) { return reduce_loss(square(x - target), reduction); });
  table.pointwise("soft_margin_loss", Common, [](Value x, Value target, int64_t reduction) {
    return reduce_loss(log1p(exp(-x * target)), reduction);
  });
  table.pointwise("smooth_l1_loss", Common, smooth_l1);
  table.pointwise("huber_loss", Common, huber);
  table.pointwise("binary_cross_entropy", Common, binary_cross_entropy);
  table.pointwise("binary_cross_entropy_with_logits", Common, binary_cross_entropy_with_logits);
}

}  // namespace fusee::ops
