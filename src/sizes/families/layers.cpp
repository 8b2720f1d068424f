// Norm layers, attention and recurrent layers.
#include "sizes/broadcast.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

/// Guards the sizes of every tensor but the first: the weights and statistics that go with it.
void require_parameters(const Site& site, const Exprs& sizes) {
  const Tensors tensors = site.tensors();
  for (const Tensor& parameter : std::span(tensors).subspan(1)) site.require_equal(parameter.sizes, sizes);
}

Results layer_norm(Site& site, const Tensor& x, const Exprs& shape) {
  site.require_equal(x.sizes, x.sizes_ending(shape.size(), shape));
  require_parameters(site, shape);
  const Exprs statistics = x.sizes_ending(shape.size(), Exprs(shape.size(), 1));
  return {x.sizes, statistics, statistics};
}

Results group_norm(Site& site, const Tensor& x, const OptionalTensor& /*weight*/, const OptionalTensor& /*bias*/,
                   const Expr& batch, const Expr& channels, const Expr& pixels, int64_t groups) {
  site.require_equal(Exprs{x.size(0), x.size(1), x.numel()}, Exprs{batch, channels, batch * channels * pixels});
  site.require_multiple(channels, groups);
  require_parameters(site, {channels});
  const Exprs statistics{batch, groups};
  return {same_format(site, x), statistics, statistics};
}

Results batch_norm(Site& site, const Tensor& x) {
  require_parameters(site, {x.size(1)});
  const Exprs saved{site.read<bool>("training") ? x.size(1) : 0};
  return {same_format(site, x), saved, saved};
}

Results weight_norm(Site& site, const Tensor& direction, const Tensor& magnitude, int64_t dim) {
  site.require_equal(magnitude.numel(), direction.size(dim));
  return {direction.sizes, magnitude.sizes};
}

/// The operands run over batch, head, position and feature. Several heads of the query may share one of the key.
Results attention(Site& site, const Tensor& query, const Tensor& key, const Tensor& value) {
  site.require_equal(key.sizes, value.sizes);
  site.require_equal(Exprs{query.size(0), query.size(3)}, Exprs{key.size(0), key.size(3)});
  if (query.size(1) != key.size(1)) site.require_multiple(query.size(1), key.size(1));
  if (const auto mask = site.read<OptionalTensor>("attn_mask")) expanded(site, *mask, query.sizes_with(3, key.size(2)));
  return {same_layout(site, query), {query.sizes_ending(1, {}), {0, 2, 1}}};
}

Results attention_backward(Site& site, const Tensor& gradient, const Tensor& query, const Tensor& key,
                           const Tensor& value, const Tensor& result, const Tensor& log_sum) {
  attention(site, query, key, value);
  site.require_equal(site.require_equal(gradient.sizes, result.sizes), query.sizes);
  site.require_equal(log_sum.sizes, query.sizes_ending(1, {}));
  const Order heads_inside{0, 2, 1, 3};
  return {{query.sizes, heads_inside}, {key.sizes, heads_inside}, {value.sizes, heads_inside}};
}

Results multi_head_attention(Site& site, const Tensor& query, const Tensor& key, const Tensor& value, int64_t width,
                             int64_t heads) {
  const Exprs sizes = site.require_equal(site.require_equal(query.sizes, key.sizes), value.sizes);
  site.require_equal(query.size(2), width);
  Exprs weights = query.sizes_with(2, query.size(1));
  if (!site.read<bool>("average_attn_weights")) weights.insert(weights.begin() + 1, heads);
  return {sizes, weights};
}

Exprs encoder_layer(Site& site, const Tensor& x, int64_t width) {
  return x.sizes_with(-1, site.require_equal(x.size(-1), width));
}

/// Only oneDNN knows the size of the workspace, which it makes if gradients are enabled.
Results recurrent_layer(Site& site, const Tensor& x) {
  const auto hidden = site.read<Tensor>("hx_");
  const Exprs state = site.require_equal(hidden.sizes, site.read<Tensor>("cx_").sizes);
  site.require_equal(x.size(1), hidden.size(-2));
  const Exprs workspace = site.real(3) != nullptr ? Exprs{site.datum(3, 0)} : Exprs();
  return {x.sizes_with(-1, site.read<int64_t>("hidden_size")), state, state, workspace};
}

}  // namespace

void add_layers(Table& table) {
  table.add("native_layer_norm", layer_norm);
  table.add("native_group_norm", group_norm);
  table.add(
      "native_batch_norm _native_batch_norm_legit _native_batch_norm_legit.no_stats "
      "_native_batch_norm_legit_no_training",
      batch_norm);
  table.add("_weight_norm_interface", weight_norm);
  table.add("renorm", same_sizes);
  table.add("_scaled_dot_product_flash_attention_for_cpu", attention);
  table.add("_scaled_dot_product_flash_attention_for_cpu_backward", attention_backward);
  table.add("_native_multi_head_attention", multi_head_attention);
  table.add("_transformer_encoder_layer_fwd", encoder_layer);
  table.add("mkldnn_rnn_layer", recurrent_layer);
}

}  // namespace fusee::sizes
