// Convolutions in which each result reads one channel are stencils. The others are matrix products.
#include <algorithm>

#include "ops/broadcast.h"
#include "ops/functions.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/table.h"
#include "ops/window.h"

namespace fusee::ops {
namespace {

constexpr int64_t kMaxStencilTaps = 49;
constexpr int64_t kFewTaps = 9;
constexpr int64_t kFewLanes = 12;
constexpr int64_t kWideImage = 128;
/// In elements, so that the unfolded matrix stays in the cache.
constexpr int64_t kMaxUnfolded = 1 << 21;

/// x with the channel that each of `channels` results reads in that result's place.
Value spread_channels(Value x, const Expr& channels) {
  Exprs sizes = x.sizes();
  sizes[1] = channels;
  Exprs map = axes(sizes);
  map[1] = sym::floor_div(map[1], sym::floor_div(channels, x.size(1)));
  return x.size(1) == 1 ? x : remap(x, sizes, map);
}

/// x with all the zeros around it that the window reaches, and the window over that. Where the taps are many, the
/// scheduler then pads once, and no tap needs a mask.
std::pair<Value, Window> with_padding(Value x, Window window) {
  Exprs sizes = x.sizes();
  Exprs shifts(x.rank());
  Exprs last_window;
  for (const Expr& size : window.sizes) last_window.push_back(size - 1);
  for (int dim = 2; dim < x.rank(); ++dim) {
    Window::Reach& reach = window.reaches[dim - 2];
    shifts[dim] = reach.first.offset();
    reach = {reach.first - shifts[dim], reach.taps, reach.step, reach.end - shifts[dim]};
    sizes[dim] = (reach.end - reach.step).substitute(last_window) + 1;
  }
  Exprs map = axes(sizes);
  for (int dim = 0; dim < x.rank(); ++dim) map[dim] = map[dim] + shifts[dim];
  return {pad(x, sizes, std::move(map), 0), std::move(window)};
}

/// Written out tap by tap. Each row of taps is a chain of its own, so that they do not all wait on each other.
Value stencil(Value input, Value weight, std::optional<Value> bias, const Window& sliding) {
  const Exprs weight_sizes = weight.sizes();
  const std::span<const Expr> kernel = std::span(weight_sizes).subspan(2);
  const auto [padded, window] = with_padding(input.widened(), sliding);
  const Value x = spread_channels(padded, weight.size(0));
  const Value weights = weight.widened();
  Exprs channel_sizes(x.rank(), 1);
  channel_sizes[1] = weight.size(0);

  std::optional<Value> total = bias ? std::optional(along(bias->widened(), 1, x.rank())) : std::nullopt;
  std::optional<Value> row;
  for (int64_t index = 0; index < sym::product(kernel).value(); ++index) {
    const Tap tap(window, window.sizes, unflatten(index, kernel));
    Exprs entry{axes(channel_sizes)[1], 0};
    entry.insert(entry.end(), tap.offsets().begin(), tap.offsets().end());
    const Value factor = remap(weights, channel_sizes, entry);
    row = row ? multiply_add(tap.read(x, 0), factor, *row) : tap.read(x, 0) * factor;
    if (tap.offsets().back() + 1 != kernel.back()) continue;
    total = total ? *total + *row : *row;
    row.reset();
  }
  return *total;
}

/// A tensor over batch, channel, tap and window, with the element of x that the tap of the window reads.
Value taps_of(Value x, Value weight, const Window& window) {
  Exprs sizes = weight.sizes();
  sizes.front() = x.size(0);
  sizes.insert(sizes.end(), window.sizes.begin() + 2, window.sizes.end());
  const Exprs at = axes(sizes);
  Exprs result_at{at[0], 0};
  result_at.insert(result_at.end(), at.begin() + x.rank(), at.end());
  Exprs map{at[0], at[1]};
  for (const Window::Reach& reach : window.reaches) {
    map.push_back(reach.first.substitute(result_at) + at[map.size()] * reach.step);
  }
  return pad(x, sizes, map, 0);
}

/// The weight, as it is, times a matrix with a row per channel and tap, and a column per window.
Value unfolded_product(Value x, Value weight, std::optional<Value> bias, const Window& window) {
  const Expr batch = x.size(0);
  const Expr channels = weight.size(0);
  const Expr depth = sym::floor_div(weight.numel(), channels);
  const Expr windows = sym::product(std::span(window.sizes).subspan(2));
  const Value columns = reshape(taps_of(x, weight, window), {batch, depth, windows});
  const Value rows = reshape(weight, {channels, depth});
  const auto product = [&](Value a, Value b) {
    return matmul(a, b, bias ? std::optional(unsqueeze(*bias, 1)) : std::nullopt);
  };
  if (batch == 1 || windows.estimate() >= kWideImage) {
    return reshape(product(expand(rows, {batch, channels, depth}), columns), window.sizes);
  }
  // One small image would leave lanes empty, so all stand side by side.
  const Value joined = product(rows, reshape(transpose(columns, 0, 1), {depth, batch * windows}));
  return reshape(transpose(reshape(joined, {channels, batch, windows}), 0, 1), window.sizes);
}

/// x with constant sizes from dimension `first` up to `end`.
Value with_pinned_sizes(Value x, int first, int end) {
  Exprs sizes = x.sizes();
  for (int dim = first; dim < end; ++dim) sizes[dim] = Scalar(x.graph(), sizes[dim]).pin();
  return respell(x, sizes);
}

/// The lanes of both kinds run along the image. ATen's run along the channels, which wins where those are last in
/// memory, or the image is tiny, or a stencil has many of both channels and taps.
Value convolution(const Site& site, Value x, Value weight, std::optional<Value> bias, const Ints& stride,
                  const Ints& padding, const Ints& dilation, bool transposed) {
  decline_unless(!transposed && x.is_float() && !x.is_empty() && !weight.is_empty() && x.rank() == weight.rank());
  weight = with_pinned_sizes(weight, 0, weight.rank());
  x = with_pinned_sizes(x, 1, 2);
  const Exprs weight_sizes = weight.sizes();
  const Ints kernel = sym::values(std::span(weight_sizes).subspan(2));
  const Window window = Window::sliding(site.result().sizes, x.rank() - 2, kernel, stride, padding, dilation);
  const int64_t depth = sym::floor_div(weight.numel(), weight.size(0)).value();
  const Expr windows = x.size(0) * sym::product(std::span(window.sizes).subspan(2));
  const bool is_channels_first = site.result() == graph::Type::contiguous(x.dtype(), window.sizes);

  if (weight.size(1) == 1) {
    const bool has_few_channels = weight.size(0).value() < kFewLanes;
    decline_unless(has_few_channels ? depth <= kMaxStencilTaps : is_channels_first && depth <= kFewTaps);
    return stencil(x, weight, bias, window);
  }
  decline_unless(weight.size(1) == x.size(1) && !x.is_half() && is_channels_first && std::ranges::max(stride) <= 2);
  // Unfolding pays for one image, for which ATen would have to repack the whole weight.
  const bool unfolds_cheaply =
      depth == x.size(1) || (x.size(0) == 1 && Scalar(x.graph(), windows * depth) <= kMaxUnfolded);
  decline_unless(unfolds_cheaply && (windows == 1 || windows.estimate() >= kFewLanes));
  return unfolded_product(x, weight, bias, window);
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
