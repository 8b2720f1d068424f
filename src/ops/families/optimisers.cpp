// The steps of the optimisers made with `fused=True`. Each takes lists with an item per parameter, and gives the new
// values of the lists that it writes. What depends on the count of steps is computed in double, as in eager.
#include <c10/util/FunctionRef.h>

#include "ops/functions.h"
#include "ops/movement.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

/// Changes the items of one parameter: the parameter, its gradient, and then its state. Empty lists have no item.
using Update = c10::function_ref<void(size_t parameter, Values& items)>;

/// The first `list_count` arguments are lists. The two at `loss_scaling`, which a `GradScaler` gives, must be None.
Values update_each(const Site& site, size_t list_count, size_t loss_scaling, Update update) {
  decline_unless(!site.read<std::optional<Value>>(loss_scaling) && !site.read<std::optional<Value>>(loss_scaling + 1));
  std::vector<Values> lists;
  lists.reserve(list_count);
  for (size_t list = 0; list < list_count; ++list) lists.push_back(site.read<Values>(list));
  std::erase_if(lists, [](const Values& list) { return list.empty(); });
  const size_t count = site.read<Values>(0).size();
  for (size_t parameter = 0; parameter < count; ++parameter) {
    Values items;
    for (const Values& list : lists) {
      // Eager pairs the elements by their addresses.
      decline_unless(list[parameter].type() == lists.front()[parameter].type());
      items.push_back(list[parameter].widened());
    }
    decline_unless(items.front().type().span() == items.front().numel());
    update(parameter, items);
    for (size_t list = 0; list < lists.size(); ++list) lists[list][parameter] = items[list];
  }
  Values results;
  for (const Values& list : lists) results.insert(results.end(), list.begin(), list.end());
  return results;
}

/// A number, or a tensor of one element.
Value in_double(Value number) { return reshape(number.to(c10::kDouble), {}); }

/// The gradient of what is minimised, with the penalty on the parameter.
Value descent(const Values& items, double weight_decay, bool maximises) {
  const Value grad = maximises ? -items[1] : items[1];
  return weight_decay == 0 ? grad : multiply_add(items[0], weight_decay, grad);
}

template <bool kDecouplesDecay>
Values adam(const Site& site) {
  const auto steps = site.read<Values>(5);
  const Value rate = in_double(site.read<Value>(6));
  const auto beta1 = site.read<double>(7);
  const auto beta2 = site.read<double>(8);
  const auto weight_decay = site.read<double>(9);
  const auto eps = site.read<double>(10);
  const bool keeps_peak = site.read<bool>(11);
  const bool maximises = site.read<bool>(12);
  return update_each(site, 5, 13, [&](size_t parameter, Values& items) {
    const ScalarType dtype = items[0].dtype();
    const auto correction = [&](double beta) { return 1 - apply(Op::Pow, {beta, in_double(steps[parameter])}); };
    const Value grad = descent(items, kDecouplesDecay ? 0 : weight_decay, maximises);
    if (kDecouplesDecay && weight_decay != 0) items[0] = items[0] * (1 - rate * weight_decay).to(dtype);
    items[2] = interpolate(items[2], grad, grad.constant(1 - beta1));
    items[3] = multiply_add(grad * (1 - beta2), grad, items[3] * beta2);
    if (keeps_peak) items[4] = maximum(items[4], items[3]);
    const Value deviation = sqrt(items[keeps_peak ? 4 : 3]) / sqrt(correction(beta2)).to(dtype) + eps;
    items[0] = items[0] - (rate / correction(beta1)).to(dtype) * items[2] / deviation;
  });
}

Values sgd(const Site& site) {
  const auto weight_decay = site.read<double>(3);
  const auto momentum = site.read<double>(4);
  const Value rate = in_double(site.read<Value>(5));
  const auto dampening = site.read<double>(6);
  const bool looks_ahead = site.read<bool>(7);
  const bool maximises = site.read<bool>(8);
  const bool is_first_step = site.read<bool>(9);
  return update_each(site, 3, 10, [&](size_t /*parameter*/, Values& items) {
    Value grad = descent(items, weight_decay, maximises);
    if (momentum != 0) {
      items[2] = is_first_step ? grad : multiply_add(items[2], momentum, scaled(grad, 1 - dampening));
      grad = looks_ahead ? multiply_add(items[2], momentum, grad) : items[2];
    }
    items[0] = multiply_add(grad, -rate.to(grad.dtype()), items[0]);
  });
}

}  // namespace

void add_optimisers(Table& table) {
  table.add("_fused_adam _fused_adam.tensor_lr", adam<false>);
  table.add("_fused_adamw _fused_adamw.tensor_lr", adam<true>);
  table.add("_fused_sgd _fused_sgd.tensor_lr", sgd);
}

}  // namespace fusee::ops
