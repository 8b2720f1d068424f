// Convolutions in which each result reads one channel are stencils. The others are matrix products.
#include <algorithm>

#include "ops/broadcast.h"
#include "ops/convolution.h"
#include "ops/movement.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

constexpr int64_t kMaxStencilTaps = 49;
constexpr int64_t kFewTaps = 9;
constexpr int64_t kFewChannels = 12;

/// An entry for each dimension of x's pixels, from a list that may have one for all of them.
Ints for_each_dim(Ints list, Value x) {
  list.resize(x.rank() - 2, list.front());
  return list;
}

/// x with this many zeros on both sides of each dimension of its pixels.
Value padded(Value x, const Ints& padding) {
  Exprs sizes = x.sizes();
  for (int dim = 2; dim < x.rank(); ++dim) sizes[dim] = sizes[dim] + 2 * padding[dim - 2];
  Exprs map = axes(sizes);
  for (int dim = 2; dim < x.rank(); ++dim) map[dim] = map[dim] - padding[dim - 2];
  return pad(x, std::move(sizes), std::move(map), 0);
}

/// x with constant sizes from dimension `first` up to `end`.
Value with_pinned_sizes(Value x, int first, int end) {
  Exprs sizes = x.sizes();
  for (int dim = first; dim < end; ++dim) sizes[dim] = Scalar(x.graph(), sizes[dim]).pin();
  return respell(x, sizes);
}

/// A stride over a kernel of symbolic size leaves a huge offset in a size, which a product of such sizes overflows.
bool can_be_multiplied(const Exprs& sizes) {
  constexpr int64_t kMinOffset = -(1 << 16);
  return std::ranges::all_of(sizes, [](const Expr& size) { return size.offset() >= kMinOffset; });
}

Value convolve(const Convolution& convolution) {
  const int64_t outputs = convolution.outputs_per_group();
  const bool is_narrow = outputs < kFewChannels;
  const bool has_rows = convolution.image.type().strides.back() == 1 && convolution.stride.back() <= 2;
  const int64_t most_taps = is_narrow ? kMaxStencilTaps : has_rows ? kFewTaps : 0;
  if (convolution.inputs_per_group() == 1 && convolution.depth() <= most_taps) return stencil(convolution);
  decline_unless(!convolution.image.is_half() && can_be_multiplied(convolution.sizes));
  if (is_narrow && has_rows && convolution.sizes.back().estimate() > outputs) return product_along_rows(convolution);
  // A depthwise product would use one lane. ATen's run across the groups.
  decline_unless(outputs > 1 || convolution.groups() == 1);
  return product_along_channels(convolution);
}

/// A pixel's *phase* is its place modulo the stride. Each phase has taps of its own, and is a plain convolution with
/// them in reverse. All run as one, with the phases as further channels, which are then spread over the pixels.
Value transposed_convolution(Value x, Value weight, std::optional<Value> bias, const Ints& stride, const Ints& padding,
                             const Exprs& sizes) {
  const Exprs phases = sym::constants(stride);
  const Expr channels = weight.size(1);
  Exprs kernel{sym::product(phases) * channels, weight.size(0)};
  Exprs plain{x.size(0), kernel[0]};
  Ints margins;
  for (int dim = 2; dim < x.rank(); ++dim) {
    // ATen sums each tap on its own, which is more accurate where many overlap.
    decline_unless(weight.size(dim) == phases[dim - 2] || weight.size(dim) == 2 * phases[dim - 2]);
    kernel.push_back(sym::floor_div(weight.size(dim), phases[dim - 2]));
    margins.push_back(kernel[dim].value() - 1);
    plain.push_back(x.size(dim) + margins.back());
  }

  const Exprs k = axes(kernel);
  const Exprs phase_of_channel = unflatten(sym::floor_div(k[0], channels), phases);
  Exprs entry{k[1], sym::mod(k[0], channels)};
  Exprs at = axes(sizes);
  Exprs phase_of_pixel;
  for (int dim = 2; dim < x.rank(); ++dim) {
    entry.push_back((margins[dim - 2] - k[dim]) * phases[dim - 2] + phase_of_channel[dim - 2]);
    phase_of_pixel.push_back(sym::mod(at[dim] + padding[dim - 2], phases[dim - 2]));
    at[dim] = sym::floor_div(at[dim] + padding[dim - 2], phases[dim - 2]);
  }
  at[1] = flatten(phase_of_pixel, phases) * channels + at[1];
  const Ints ones(stride.size(), 1);
  const Value spread =
      remap(convolve({padded(x, margins), remap(weight, kernel, entry), std::nullopt, ones, ones, plain}), sizes, at);
  return bias ? spread + along(bias->widened(), 1, x.rank()) : spread;
}

Value convolution(const Site& site, Value x, Value weight, const std::optional<Value>& bias, Ints stride, Ints padding,
                  Ints dilation, bool transposed, const Ints& output_padding, int64_t groups) {
  const Exprs& sizes = site.result().sizes;
  decline_unless(x.is_float() && !x.is_empty() && !weight.is_empty() && sym::product(sizes) != 0);
  decline_unless(x.rank() == weight.rank());
  weight = with_pinned_sizes(weight, 0, weight.rank());
  x = with_pinned_sizes(x, 1, 2);
  for (Ints* list : {&stride, &padding, &dilation}) *list = for_each_dim(*list, x);
  Exprs pinned = sizes;
  pinned[1] = transposed ? weight.size(1) * groups : weight.size(0);
  if (!transposed) return convolve({padded(x, padding), weight, bias, stride, dilation, pinned});
  decline_unless(groups == 1 && std::ranges::max(dilation) == 1 &&
                 std::ranges::equal(for_each_dim(output_padding, x), padding, std::less_equal()));
  return transposed_convolution(x, weight, bias, stride, padding, pinned);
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
  table.add("im2col", image_to_columns);
}

}  // namespace fusee::ops
