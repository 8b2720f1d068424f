// The norm layers and their gradients. What is one number per row or channel is computed at that size, and then
// broadcast.
#include "ops/functions.h"
#include "ops/layers.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

using Optional = std::optional<Value>;

struct Statistics {
  Value mean;
  Value inverse_deviation;
};

/// Of the elements that `dims` run over: the mean, and the sum of the squares of their distances from it.
std::pair<Value, Value> mean_and_scatter(Value x, const Dims& dims) {
  decline_unless(extent(x, dims) != 0);
  const Value centre = mean(x, dims);
  return {centre, sum(square(x - centre), dims)};
}

Statistics statistics(Value x, const Dims& dims, double eps) {
  const auto [centre, squares] = mean_and_scatter(x, dims);
  return {centre, rsqrt(squares / extent(x, dims) + eps)};
}

/// What is left of a gradient after the statistics have taken their share. `unit` is the normalised input; `total` and
/// `moment` are the sums of `grad` and of `grad * unit` over the `count` elements that share their statistics.
Value through_statistics(Value grad, Value unit, Value total, Value moment, const Expr& count) {
  return multiply_add(unit, -(moment / count), grad - total / count);
}

Dims all_dims_but(Value x, int64_t dim) {
  Dims dims = dims_of(x);
  std::erase(dims, x.wrap(dim));
  return dims;
}

Dims last_dims(Value x, const Exprs& shape) { return dims_from(x, x.rank() - static_cast<int>(shape.size())); }

Values layer_norm_backward(Value given, Value input, const Exprs& shape, Value centre, Value scale, Optional weight) {
  decline_unless(!input.is_empty());
  const Dims row = last_dims(input, shape);
  Dims batch = dims_of(input);
  batch.resize(batch.size() - row.size());
  const Value grad = given.widened();
  const Value unit = (input.widened() - centre.widened()) * scale.widened();
  const Value inner = weight ? grad * weight->widened() : grad;
  return {
      through_statistics(inner, unit, sum(inner, row), sum(inner * unit, row), extent(input, row)) * scale.widened(),
      squeeze(sum(grad * unit, batch), batch), squeeze(sum(grad, batch), batch)};
}

Value per_channel(Value vector, Value x) { return along(vector.widened(), 1, x.rank()); }

Value times_channels(Value x, Optional weight) { return weight ? x * per_channel(*weight, x) : x; }

/// One multiply-add per element, from statistics that broadcast over each channel.
Value normalise_channels(Value x, const Statistics& statistics, Optional weight, Optional bias) {
  const Value scale = times_channels(statistics.inverse_deviation, weight);
  return multiply_add(x, scale, multiply_add(-statistics.mean, scale, bias ? per_channel(*bias, x) : 0));
}

/// x with its channels split into two dimensions.
Value split_channels(Value x, int64_t groups) {
  const Expr members = sym::floor_div(x.size(1), groups);
  Exprs sizes = x.sizes();
  sizes[1] = members;
  sizes.insert(sizes.begin() + 1, groups);
  Exprs map = axes(sizes);
  map[2] = map[1] * members + map[2];
  map.erase(map.begin() + 1);
  return remap(x, std::move(sizes), std::move(map));
}

/// From one number per sample and group, one per sample and channel of x.
Value of_channel(Value of_group, Value x) {
  Exprs sizes{x.size(0), x.size(1)};
  sizes.resize(x.rank(), 1);
  const Exprs at = axes(sizes);
  Exprs map{at[0], sym::floor_div(at[1], sym::floor_div(x.size(1), of_group.size(1)))};
  map.resize(of_group.rank());
  return remap(of_group.widened(), std::move(sizes), std::move(map));
}

Values group_norm(Value input, Optional weight, Optional bias, const Expr& /*batch*/, const Expr& /*channels*/,
                  const Expr& /*pixels*/, int64_t groups, double eps) {
  decline_unless(!input.is_empty());
  const Value x = input.widened();
  const Value grouped = split_channels(x, groups);
  const auto [centre, scale] = statistics(grouped, dims_from(grouped, 2), eps);
  return {normalise_channels(x, {of_channel(centre, x), of_channel(scale, x)}, weight, bias),
          reshape(centre, {x.size(0), groups}), reshape(scale, {x.size(0), groups})};
}

/// Only the sums over each channel's pixels read the images. Those over groups and over the batch start from them.
Values group_norm_backward(const Site& site, Value given, Value input, Value centre, Value scale, Optional weight) {
  decline_unless(!input.is_empty());
  const auto groups = site.read<int64_t>(8);
  const Value grad = given.widened();
  const Value unit = (input.widened() - of_channel(centre, input)) * of_channel(scale, input);
  const Dims pixels = dims_from(input, 2);
  const Value total = sum(grad, pixels);
  const Value moment = sum(grad * unit, pixels);
  const auto over_group = [&](Value x) {
    return of_channel(sum(split_channels(times_channels(x, weight), groups), {2}), input);
  };
  const Expr count = extent(input, pixels) * sym::floor_div(input.size(1), groups);
  const Value rest =
      through_statistics(times_channels(grad, weight), unit, over_group(total), over_group(moment), count);
  return {rest * of_channel(scale, input), reshape(sum(moment, {0}), {input.size(1)}),
          reshape(sum(total, {0}), {input.size(1)})};
}

Statistics running_statistics(Value x, Value centre, Value variance, double eps) {
  return {per_channel(centre, x), rsqrt(per_channel(variance, x) + eps)};
}

/// With running statistics nothing is saved for the backward: the other results are empty.
Values batch_norm_eval(const Site& site, Value input, Optional weight, Optional bias, Value centre, Value variance,
                       double /*momentum*/, double eps) {
  const Value x = input.widened();
  const Value nothing = full(site.graph(), graph::Type::contiguous(x.dtype(), {0}), 0);
  return {normalise_channels(x, running_statistics(x, centre, variance, eps), weight, bias), nothing, nothing};
}

/// In training it writes the running statistics that it is given, so their new values come before its results.
Values batch_norm(const Site& site, Value input, Optional weight, Optional bias, Optional centre, Optional variance,
                  bool training, double momentum, double eps) {
  if (!training && centre && variance) {
    return batch_norm_eval(site, input, weight, bias, *centre, *variance, momentum, eps);
  }
  decline_unless(training);
  const Value x = input.widened();
  const Dims dims = all_dims_but(x, 1);
  const auto [average, squares] = mean_and_scatter(x, dims);
  const Value scale = rsqrt(squares / extent(x, dims) + eps);
  const auto updated = [&](Value running, Value latest) {
    return momentum * squeeze(latest, dims) + (1 - momentum) * running.widened();
  };
  Values results;
  if (centre) results.push_back(updated(*centre, average));
  if (variance) results.push_back(updated(*variance, squares / (extent(x, dims) - 1)));
  results.insert(results.end(),
                 {normalise_channels(x, {average, scale}, weight, bias), squeeze(average, dims), squeeze(scale, dims)});
  return results;
}

Values batch_norm_backward(Value given, Value x, Optional weight, Optional running_mean, Optional running_variance,
                           Optional saved_mean, Optional saved_scale, bool training, double eps) {
  const Optional first = training ? saved_mean : running_mean;
  const Optional second = training ? saved_scale : running_variance;
  if (!first || !second || x.is_empty()) throw Declined();
  const auto [centre, scale] = training ? Statistics{per_channel(*first, x), per_channel(*second, x)}
                                        : running_statistics(x, *first, *second, eps);
  const Dims dims = all_dims_but(x, 1);
  const Value grad = given.widened();
  const Value unit = (x.widened() - centre) * scale;
  const Value total = sum(grad, dims);
  const Value moment = sum(grad * unit, dims);
  const Value rest = training ? through_statistics(grad, unit, total, moment, extent(x, dims)) : grad;
  return {rest * times_channels(scale, weight), squeeze(moment, dims), squeeze(total, dims)};
}

Value renorm(Value self, const Scalar& order, int64_t dim, const Scalar& limit) {
  decline_unless(order > 0 && limit >= 0);
  const Value x = self.widened();
  const Value length = norm(x, order, all_dims_but(x, dim));
  return x * where(length > limit, limit / (length + 1e-7), 1);
}

Values weight_norm(const Site& site, Value direction, Value magnitude, int64_t dim) {
  const Value x = direction.widened();
  const Value length = norm(x, 2, all_dims_but(x, dim));
  return {x * (reshape(magnitude.widened(), length.sizes()) / length), reshape(length, site.result(1).sizes)};
}

Values weight_norm_backward(Value given, Value direction, Value magnitude, Value norms, int64_t dim) {
  const Value grad = given.widened();
  const Value x = direction.widened();
  const Value along_x = sum(grad * x, all_dims_but(x, dim));
  const Value length = reshape(norms.widened(), along_x.sizes());
  const Value gain = reshape(magnitude.widened(), along_x.sizes()) / length;
  return {gain * grad - gain * along_x / square(length) * x, reshape(along_x / length, magnitude.sizes())};
}

}  // namespace

Values layer_norm(Value input, const Exprs& shape, Optional weight, Optional bias, double eps) {
  const Value x = input.widened();
  const auto [centre, scale] = statistics(x, last_dims(x, shape), eps);
  Value y = (x - centre) * scale;
  if (weight && bias) return {multiply_add(y, weight->widened(), bias->widened()), centre, scale};
  if (weight) y = y * weight->widened();
  if (bias) y = y + bias->widened();
  return {y, centre, scale};
}

void add_normalisations(Table& table) {
  table.add("native_layer_norm", layer_norm);
  table.add("native_group_norm", group_norm);
  table.add("native_batch_norm", batch_norm);
  table.add("_native_batch_norm_legit_no_training", batch_norm_eval);
  table.add("renorm", renorm);
  table.add("_weight_norm_interface", weight_norm);
  table.add("native_layer_norm_backward", layer_norm_backward);
  table.add("native_group_norm_backward", group_norm_backward);
  table.add("native_batch_norm_backward", batch_norm_backward);
  table.add("_weight_norm_interface_backward", weight_norm_backward);
}

}  // namespace fusee::ops
