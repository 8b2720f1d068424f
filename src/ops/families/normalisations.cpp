// Softmax and the norm layers. What is one number per row or channel is computed at that size, and then broadcast.
#include "ops/functions.h"
#include "ops/layers.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

using Optional = std::optional<Value>;

Value log_softmax(Value self, int64_t dim) {
  const Value x = self.widened();
  const Dims dims = dims_of(x, dim);
  const Value shifted = x - reduce(Op::Max, x, dims);
  return shifted - log(sum(exp(shifted), dims));
}

/// A row that is masked out entirely gives zeros, not NaN.
Value safe_softmax(const Site& site, Value self, int64_t dim) {
  const Value x = self.to(site.result().dtype).widened();
  return where(reduce(Op::Max, x, dims_of(x, dim)) == -kInfinity, 0, softmax(x, dim));
}

struct Statistics {
  Value mean;
  Value inverse_deviation;
};

Statistics statistics(Value x, const Dims& dims, double eps) {
  decline_unless(extent(x, dims) != 0);
  const Value centre = mean(x, dims);
  return {centre, rsqrt(mean(square(x - centre), dims) + eps)};
}

Value per_channel(Value vector, Value x) { return along(vector.widened(), 1, x.rank()); }

/// One multiply-add per element, from statistics that broadcast over each channel.
Value normalise_channels(Value x, const Statistics& statistics, Optional weight, Optional bias) {
  const Value scale = weight ? statistics.inverse_deviation * per_channel(*weight, x) : statistics.inverse_deviation;
  return multiply_add(x, scale, multiply_add(-statistics.mean, scale, bias ? per_channel(*bias, x) : 0));
}

/// x with its channels split into two dimensions.
Value split_channels(Value x, const Expr& groups, const Expr& members) {
  Exprs sizes = x.sizes();
  sizes[1] = members;
  sizes.insert(sizes.begin() + 1, groups);
  Exprs map = axes(sizes);
  map[2] = map[1] * members + map[2];
  map.erase(map.begin() + 1);
  return remap(x, std::move(sizes), std::move(map));
}

Values group_norm(Value input, Optional weight, Optional bias, const Expr& /*batch*/, const Expr& /*channels*/,
                  const Expr& /*pixels*/, int64_t groups, double eps) {
  decline_unless(!input.is_empty());
  const Value x = input.widened();
  const Expr batch = x.size(0);
  const Expr members = sym::floor_div(x.size(1), groups);
  const Value grouped = split_channels(x, groups, members);
  const auto [centre, scale] = statistics(grouped, dims_from(grouped, 2), eps);

  const auto of_channel = [&](Value of_group) {
    Exprs sizes{batch, x.size(1)};
    sizes.resize(x.rank(), 1);
    Exprs map = axes(sizes);
    map[1] = sym::floor_div(map[1], members);
    map.emplace_back(0);
    return remap(of_group, sizes, map);
  };
  return {normalise_channels(x, {of_channel(centre), of_channel(scale)}, weight, bias),
          reshape(centre, {batch, groups}), reshape(scale, {batch, groups})};
}

/// With running statistics nothing is saved for the backward: the other results are empty.
Values batch_norm_eval(const Site& site, Value input, Optional weight, Optional bias, Value centre, Value variance,
                       double /*momentum*/, double eps) {
  const Value x = input.widened();
  const Value scale = rsqrt(per_channel(variance, x) + eps);
  const Value nothing = full(site.graph(), graph::Type::contiguous(x.dtype(), {0}), 0);
  return {normalise_channels(x, {per_channel(centre, x), scale}, weight, bias), nothing, nothing};
}

Values batch_norm_of_batch(Value input, Optional weight, Optional bias, double eps) {
  const Value x = input.widened();
  Dims dims = dims_from(x, 1);
  dims.front() = 0;
  const Statistics batch = statistics(x, dims, eps);
  return {normalise_channels(x, batch, weight, bias), squeeze(batch.mean, dims),
          squeeze(batch.inverse_deviation, dims)};
}

Values batch_norm(const Site& site, Value x, Optional weight, Optional bias, Optional centre, Optional variance,
                  bool training, double momentum, double eps) {
  if (!training && centre && variance) return batch_norm_eval(site, x, weight, bias, *centre, *variance, momentum, eps);
  decline_unless(training && !centre && !variance);
  return batch_norm_of_batch(x, weight, bias, eps);
}

Dims all_dims_but(Value x, int64_t dim) {
  Dims dims = dims_of(x);
  std::erase(dims, x.wrap(dim));
  return dims;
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

}  // namespace

Value softmax(Value self, int64_t dim) {
  const Value x = self.widened();
  const Dims dims = dims_of(x, dim);
  const Value weights = exp(x - reduce(Op::Max, x, dims));
  return weights * (1 / sum(weights, dims));
}

Values layer_norm(Value input, const Exprs& shape, Optional weight, Optional bias, double eps) {
  const Value x = input.widened();
  const auto [centre, scale] = statistics(x, dims_from(x, x.rank() - static_cast<int>(shape.size())), eps);
  Value y = (x - centre) * scale;
  if (weight && bias) return {multiply_add(y, weight->widened(), bias->widened()), centre, scale};
  if (weight) y = y * weight->widened();
  if (bias) y = y + bias->widened();
  return {y, centre, scale};
}

void add_normalisations(Table& table) {
  table.add("_softmax", softmax);
  table.add("_log_softmax", log_softmax);
  table.add("_safe_softmax", safe_softmax);
  table.add("native_layer_norm", layer_norm);
  table.add("native_group_norm", group_norm);
  table.add("native_batch_norm", batch_norm);
  table.add("_native_batch_norm_legit_no_training", batch_norm_eval);
  table.add("renorm", renorm);
  table.add("_weight_norm_interface", weight_norm);
}

}  // namespace fusee::ops
