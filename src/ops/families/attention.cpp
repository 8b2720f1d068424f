// Scaled dot-product attention, and the layers that eager runs as one operator in eval mode.
#include "ops/attention.h"

#include <cmath>

#include "ops/broadcast.h"
#include "ops/functions.h"
#include "ops/layers.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

constexpr int64_t kWidestVector = 16;
constexpr int64_t kTinyHead = 8;

double usual_scale(Value q) { return 1 / std::sqrt(static_cast<double>(Scalar(q.graph(), q.size(-1)).pin())); }

void require_finite(Value x) { require(abs(x) < kInfinity); }

/// Keys or values for each of `heads`, of which neighbours share theirs.
Value for_each_head(Value x, const Expr& heads) {
  if (x.size(1) == heads) return x;
  const int64_t group = Scalar(x.graph(), sym::floor_div(heads, x.size(1))).pin();
  Exprs sizes = x.sizes();
  sizes[1] = heads;
  Exprs map = axes(sizes);
  map[1] = sym::floor_div(map[1], group);
  return remap(x, std::move(sizes), std::move(map));
}

/// BLAS's order for a tiny product cannot be matched, and the softmax magnifies that. No order beats rounding once.
ScalarType flash_dtype(Value query, Value key) {
  const bool is_tiny = query.size(3).bounds().hi <= kTinyHead && Scalar(query.graph(), key.size(2)) < kWidestVector;
  return is_tiny && !query.is_half() ? c10::kDouble : query.widened().dtype();
}

/// `like` has the dtype that is computed in.
Scoring flash_scoring(Value like, bool is_causal, const std::optional<Value>& mask, std::optional<double> scale) {
  Scoring scoring(like);
  scoring.scale = like.constant(scale ? *scale : usual_scale(like));
  if (mask) scoring.bias = mask->to(like.dtype());
  scoring.is_causal = is_causal;
  scoring.is_safe = true;
  return scoring;
}

Values flash_attention(const Site& site, Value query, Value key, Value value, double dropout, bool is_causal,
                       std::optional<Value> mask, std::optional<double> scale) {
  decline_unless(dropout == 0 && !query.is_empty() && !key.is_empty());
  const ScalarType computed = flash_dtype(query, key);
  const Value q = query.to(computed);
  const Scoring scoring = flash_scoring(q, is_causal, mask, scale);
  if (is_causal) {
    // Eager scales, masks and weighs some of the hidden keys too, which shows if that gives a NaN.
    decline_unless(scale.value_or(1) > 0);
    require_finite(value);
    if (mask) require(*mask < kInfinity);
  }
  // In a row that is shorter than one of its vectors, eager takes scores that are all NaN for masked ones.
  if (!mask && Scalar(q.graph(), key.size(2)) < kWidestVector) {
    require_finite(query);
    require_finite(key);
  }
  const Value k = for_each_head(key.to(computed), q.size(1));
  const Value v = for_each_head(value.to(computed), q.size(1));
  return attention_and_log_sum(site, q, k, v, scoring);
}

Values flash_attention_backward(const Site& site, Value gradient, Value query, Value key, Value value, Value result,
                                Value log_sum, double dropout, bool is_causal, const std::optional<Value>& mask,
                                std::optional<double> scale) {
  decline_unless(dropout == 0 && !query.is_empty() && !key.is_empty());
  const ScalarType computed = flash_dtype(query, key);
  const Value q = query.to(computed);
  const Value k = key.to(computed);
  const Value v = value.to(computed);
  const AttentionSeed seed(gradient.to(computed), result.to(computed), log_sum.to(computed));
  // Eager multiplies some of the hidden keys by weights of zero, which shows if that gives a NaN.
  if (is_causal) {
    require_finite(q + seed.delta);
    require_finite(k + v);
  }
  return attention_gradients(site, q, k, v, flash_scoring(q, is_causal, mask, scale), seed);
}

struct Linear {
  Value weight;
  Value bias;

  /// For a batch of sequences.
  Value operator()(Value x) const {
    const Value rows = reshape(x, {x.size(0) * x.size(1), x.size(2)});
    return reshape(matmul(rows, transpose(weight, 0, 1), bias), {x.size(0), x.size(1), weight.size(0)});
  }

  Linear part(int64_t index, const Expr& size) const {
    return {narrow(weight, 0, index * size, size), narrow(bias, 0, index * size, size)};
  }
};

/// A mask that hides the keys where it is not zero, and the kind that eager is told it has.
struct Hiding {
  std::optional<Value> mask;
  std::optional<int64_t> kind;

  Value applied_to(Value scores) const {
    constexpr int64_t kByPosition = 0;
    constexpr int64_t kPadding = 1;
    if (!mask) return scores;
    Value hides = mask->to(c10::kBool);
    if (hides.rank() == 2 && kind == kPadding) {
      hides = unsqueeze(unsqueeze(respell(hides, {scores.size(0), scores.size(3)}), 1), 1);
    } else if (hides.rank() == 2 && kind == kByPosition) {
      hides = respell(hides, {scores.size(2), scores.size(3)});
    } else {
      decline_unless(hides.rank() == scores.rank());
      hides = respell(hides, scores.sizes());
    }
    return where(hides, -kInfinity, scores);
  }
};

/// The result and the weights. It is written out, and becomes one kernel later if nothing reads the weights.
Values attend(const Values& inputs, int64_t heads, const Linear& in, const Linear& out, const Hiding& hiding) {
  const Value& query = inputs.front();
  decline_unless(query.rank() == 3 && !query.is_empty() && !query.is_half());
  const Exprs sizes = query.sizes();
  const Expr head_size = Scalar(query.graph(), sizes[2]).pin() / heads;
  const auto project = [&](int index) {
    const Value projected = in.part(index, sizes[2])(respell(inputs[index], sizes));
    return transpose(reshape(projected, {sizes[0], sizes[1], heads, head_size}), 1, 2);
  };
  const Value q = project(0);
  const Value k = project(1);
  const Value v = project(2);
  const Value weights = softmax(hiding.applied_to(matmul(q, transpose(k, 2, 3), std::nullopt) * usual_scale(q)), -1);
  return {out(reshape(transpose(matmul(weights, v, std::nullopt), 1, 2), sizes)), weights};
}

Values multi_head_attention(Value query, Value key, Value value, int64_t /*width*/, int64_t heads, Value in_weight,
                            Value in_bias, Value out_weight, Value out_bias, std::optional<Value> mask,
                            bool /*gives_weights*/, bool averages, std::optional<int64_t> mask_kind) {
  Values results =
      attend({query, key, value}, heads, {in_weight, in_bias}, {out_weight, out_bias}, {std::move(mask), mask_kind});
  if (averages) results[1] = squeeze(mean(results[1], {1}), Dims{1});
  return results;
}

Value encoder_layer(const Site& site, Value x, int64_t /*width*/, int64_t heads, Value in_weight, Value in_bias,
                    Value out_weight, Value out_bias, bool uses_gelu, bool norms_first, double eps) {
  // The places in the schema of the other arguments. Each is a pair.
  constexpr size_t kFirstNorm = 10;
  constexpr size_t kSecondNorm = 12;
  constexpr size_t kUp = 14;
  constexpr size_t kDown = 16;
  constexpr size_t kMask = 18;
  const auto layer = [&](size_t place) { return Linear{site.read<Value>(place), site.read<Value>(place + 1)}; };
  const auto residual = [&](Value input, const Linear& norm, const auto& block) {
    const auto normalise = [&](Value y) { return layer_norm(y, {y.size(-1)}, norm.weight, norm.bias, eps).front(); };
    return norms_first ? block(normalise(input)) + input : normalise(block(input) + input);
  };
  const Hiding hiding{site.read<std::optional<Value>>(kMask), site.read<std::optional<int64_t>>(kMask + 1)};
  x = residual(x, layer(kFirstNorm), [&](Value y) {
    return attend({y, y, y}, heads, {in_weight, in_bias}, {out_weight, out_bias}, hiding).front();
  });
  return residual(x, layer(kSecondNorm), [&](Value y) {
    const Value hidden = layer(kUp)(y);
    return layer(kDown)(uses_gelu ? exact_gelu(hidden) : at_least(hidden, 0));
  });
}

}  // namespace

void add_attention(Table& table) {
  table.add("_scaled_dot_product_flash_attention_for_cpu", flash_attention);
  table.add("_scaled_dot_product_flash_attention_for_cpu_backward", flash_attention_backward);
  table.add("_native_multi_head_attention", multi_head_attention);
  table.add("_transformer_encoder_layer_fwd", encoder_layer);
}

}  // namespace fusee::ops
