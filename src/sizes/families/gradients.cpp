// The operators that autograd calls in a backward pass. Those of views are in parts.cpp.
#include "sizes/broadcast.h"
#include "sizes/layout.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

Exprs input_sizes(Site& /*site*/, const Tensor& /*grad*/, const Tensor& x) { return x.sizes; }

Result input_format(Site& site, const Tensor& /*grad*/, const Tensor& x) { return same_format(site, x); }

Result input_layout(Site& site, const Tensor& /*grad*/, const Tensor& x) { return same_layout(site, x); }

Exprs softmax_gradient(Site& site, const Tensor& grad, const Tensor& y) {
  return site.require_equal(grad.sizes, y.sizes);
}

Results layer_norm_gradients(Site& site, const Tensor& /*grad*/, const Tensor& x, const Exprs& shape,
                             const Tensor& centre, const Tensor& scale) {
  const Exprs rows = x.sizes_ending(shape.size(), Exprs(shape.size(), 1));
  site.require_equal(site.require_equal(centre.sizes, scale.sizes), rows);
  return {x.sizes, shape, shape};
}

Results group_norm_gradients(Site& site, const Tensor& /*grad*/, const Tensor& x, const Tensor& centre,
                             const Tensor& scale) {
  site.require_equal(site.require_equal(centre.sizes, scale.sizes), {x.size(0), site.read<Expr>("group")});
  const Exprs channels{x.size(1)};
  return {same_format(site, x), channels, channels};
}

Results batch_norm_gradients(Site& site, const Tensor& /*grad*/, const Tensor& x) {
  const Exprs channels{x.size(1)};
  if (site.read<bool>("train")) {
    for (const char* saved : {"save_mean", "save_invstd"}) site.require_equal(site.read<Tensor>(saved).sizes, channels);
  }
  return {same_format(site, x), channels, channels};
}

Results weight_norm_gradients(Site& site, const Tensor& grad, const Tensor& direction, const Tensor& magnitude,
                              const Tensor& norms, int64_t dim) {
  site.require_equal(site.require_equal(magnitude.numel(), norms.numel()), direction.size(dim));
  return {site.require_equal(grad.sizes, direction.sizes), magnitude.sizes};
}

Result max_pool_gradient(Site& site, const Tensor& grad, const Tensor& x) {
  site.require_equal(grad.sizes, site.read<Tensor>("indices").sizes);
  return same_format(site, x);
}

template <int kRank>
Result adaptive_pool_gradient(Site& site, const Tensor& grad, const Tensor& x) {
  site.require_equal(grad.sizes_ending(kRank, {}), x.sizes_ending(kRank, {}));
  if (const auto places = site.read<OptionalTensor>("indices")) site.require_equal(grad.sizes, places->sizes);
  return kRank == 2 ? same_format(site, x) : same_sizes(site, x);
}

Result resize_gradient(Site& site, const Tensor& grad, const Exprs& output, const Exprs& input) {
  Exprs sizes = site.require_sizes(input);
  Exprs resized{sizes.at(0), sizes.at(1)};
  resized.insert(resized.end(), output.begin(), output.end());
  site.require_equal(grad.sizes, resized);
  return {std::move(sizes), format_of(site, grad)};
}

/// The gradient of `im2col`.
Exprs columns_to_image(Site& site, const Tensor& columns, const Exprs& image, const Ints& kernel, const Ints& dilation,
                       const Ints& padding, const Ints& stride) {
  Expr windows = 1;
  for (size_t i = 0; i < image.size(); ++i) {
    const Expr room = site.require_size(image[i] + 2 * padding.at(i) - (kernel.at(i) - 1) * dilation.at(i) - 1);
    windows = windows * (sym::floor_div(room, stride.at(i)) + 1);
  }
  site.require_equal(columns.size(-1), windows);
  const Expr channels = site.require_multiple(columns.size(-2), sym::product(sym::constants(kernel)));
  return columns.sizes_ending(2, site.require_sizes({channels, image.at(0), image.at(1)}));
}

Exprs embedding_gradient(Site& site, const Tensor& grad, const Tensor& indices, const Expr& rows) {
  site.require_equal(grad.sizes_ending(1, {}), indices.sizes);
  return {site.require_size(rows), grad.size(-1)};
}

void add_pointwise_gradients(Table& table) {
  table.add(
      "silu_backward mish_backward elu_backward softplus_backward hardsigmoid_backward hardswish_backward "
      "hardtanh_backward hardshrink_backward softshrink_backward",
      pointwise);
  table.add("threshold_backward leaky_relu_backward",
            [](Site& site, const Tensor& grad, const Tensor& x) { return broadcast_result(site, {x, grad}); });
  table.add("_prelu_kernel_backward", [](Site& site, const Tensor& grad, const Tensor& x, const Tensor& slope) {
    return broadcast_result(site, {x, slope, grad});
  });
  table.add("log_sigmoid_backward", [](Site& site, const Tensor& grad) {
    for (const Tensor& operand : site.tensors()) expanded(site, operand, grad.sizes);
    return same_layout(site, grad);
  });
  table.backward("glu", input_sizes);
}

void add_image_gradients(Table& table) {
  table.backward("max_pool2d_with_indices max_pool3d_with_indices", max_pool_gradient);
  table.backward("avg_pool2d reflection_pad2d reflection_pad3d replication_pad2d replication_pad3d", input_format);
  table.backward("avg_pool3d reflection_pad1d replication_pad1d", input_sizes);
  table.add("adaptive_max_pool2d_backward _adaptive_avg_pool2d_backward", adaptive_pool_gradient<2>);
  table.add("adaptive_max_pool3d_backward _adaptive_avg_pool3d_backward", adaptive_pool_gradient<3>);
  table.add(
      "upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward "
      "_upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward _upsample_nearest_exact3d_backward "
      "upsample_linear1d_backward upsample_bilinear2d_backward upsample_trilinear3d_backward "
      "upsample_bicubic2d_backward _upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa_backward",
      resize_gradient);
  table.add("col2im", columns_to_image);
}

}  // namespace

void add_gradients(Table& table) {
  add_pointwise_gradients(table);
  add_image_gradients(table);
  table.add("_softmax_backward_data _log_softmax_backward_data", softmax_gradient);
  table.backward("native_layer_norm", layer_norm_gradients);
  table.backward("native_group_norm", group_norm_gradients);
  table.backward("native_batch_norm", batch_norm_gradients);
  table.add("_weight_norm_interface_backward", weight_norm_gradients);
  table.backward("nll_loss_forward nll_loss2d_forward mse_loss smooth_l1_loss huber_loss multi_margin_loss",
                 input_sizes);
  table.backward("soft_margin_loss binary_cross_entropy", input_layout);
  table.add("embedding_dense_backward", embedding_gradient);
}

}  // namespace fusee::sizes
