// Convolutions, their transposes and their gradients.
#include "ops/broadcast.h"
#include "ops/convolution.h"
#include "ops/convolution_transposed.h"
#include "ops/movement.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

/// An entry for each dimension of x's pixels, from a list that may have one for all of them.
Ints for_each_dim(Ints list, Value x) {
  list.resize(x.rank() - 2, list.front());
  return list;
}

/// x with constant sizes from dimension `first` up to `end`.
Value with_pinned_sizes(Value x, int first, int end) {
  Exprs sizes = x.sizes();
  for (int dim = first; dim < end; ++dim) sizes[dim] = Scalar(x.graph(), sizes[dim]).pin();
  return respell(x, sizes);
}

/// The operands of a convolution or its transpose, with constant kernels and channels.
struct Operands {
  Value x;
  Value weight;
  Sliding sliding;
  /// Of the result.
  Exprs sizes;
};

Operands prepare(Value x, Value weight, Sliding sliding, bool transposed, Exprs sizes) {
  decline_unless(x.is_float() && !x.is_empty() && !weight.is_empty() && sym::product(sizes) != 0);
  decline_unless(x.rank() == weight.rank());
  weight = with_pinned_sizes(weight, 0, weight.rank());
  for (Ints* list : {&sliding.stride, &sliding.padding, &sliding.dilation}) *list = for_each_dim(*list, x);
  // Where many taps overlap, as they can in a volume, ATen's order of summing them is the more accurate.
  for (int dim = 2; transposed && x.rank() == 5 && dim < x.rank(); ++dim)
    decline_unless(weight.size(dim).value() <= 2 * sliding.stride[dim - 2]);
  sizes[1] = transposed ? weight.size(1) * sliding.groups : weight.size(0);
  return {with_pinned_sizes(x, 1, 2), weight, std::move(sliding), std::move(sizes)};
}

Convolution convolution_of(Value x, Value weight, const Sliding& sliding, const Exprs& sizes) {
  return {padded(x, sliding.padding), weight, std::nullopt, sliding.stride, sliding.dilation, sizes};
}

Value convolution(const Site& site, Value input, Value kernel, const std::optional<Value>& bias, const Ints& stride,
                  const Ints& padding, const Ints& dilation, bool transposed, const Ints& /*output_padding*/,
                  int64_t groups) {
  const auto [x, weight, sliding, sizes] =
      prepare(input, kernel, {stride, padding, dilation, groups}, transposed, site.result().sizes);
  if (transposed) {
    const Value result = convolve_transposed(x, weight, sliding, sizes);
    return bias ? result + along(bias->widened(), 1, x.rank()) : result;
  }
  Convolution plain = convolution_of(x, weight, sliding, sizes);
  plain.bias = bias;
  return convolve(plain);
}

/// The gradients that the mask leaves out are dead code.
Values convolution_backward(Value output_gradient, Value input, Value kernel, const Exprs& /*bias_sizes*/,
                            const Ints& stride, const Ints& padding, const Ints& dilation, bool transposed,
                            const Ints& /*output_padding*/, int64_t groups, const Ints& mask) {
  decline_unless(!input.is_half());
  const auto [x, weight, sliding, sizes] =
      prepare(input, kernel, {stride, padding, dilation, groups}, transposed, output_gradient.sizes());
  const Value gradient = respell(output_gradient, sizes);
  if (transposed) {
    const Convolution reverse = convolution_of(gradient, weight, sliding, x.sizes());
    return {convolve(reverse), weight_gradient(reverse, x), sum_over_places(gradient, x.rank())};
  }
  const Value shared = mask[0] != 0 ? as_transpose_stores(gradient, weight, sliding, x.sizes()) : gradient;
  return {convolve_transposed(gradient, weight, sliding, x.sizes()),
          weight_gradient(convolution_of(x, weight, sliding, sizes), shared), sum_over_places(shared, x.rank())};
}

/// `F.unfold`: a row per channel and tap, a column per window.
Value image_to_columns(const Site& site, Value x, const Ints& kernel, const Ints& dilation, const Ints& padding,
                       const Ints& stride) {
  const Exprs& sizes = site.result().sizes;
  if (site.result().numel() == 0) return site.filled(0);
  const Expr across = sym::floor_div(x.size(-1) + 2 * padding[1] - dilation[1] * (kernel[1] - 1) - 1, stride[1]) + 1;
  Exprs map = axes(sizes);
  const Exprs tap = unflatten(map[map.size() - 2], Exprs{x.size(-3), kernel[0], kernel[1]});
  const Exprs window{sym::floor_div(map.back(), across), sym::mod(map.back(), across)};
  map.resize(map.size() - 2);
  map.push_back(tap[0]);
  for (size_t i = 0; i < 2; ++i) map.push_back(window[i] * stride[i] + tap[i + 1] * dilation[i] - padding[i]);
  return pad(x, sizes, std::move(map), 0);
}

}  // namespace

void add_convolutions(Table& table) {
  table.add("convolution", convolution);
  table.add("convolution_backward", convolution_backward);
  table.add("im2col", image_to_columns);
}

}  // namespace fusee::ops
