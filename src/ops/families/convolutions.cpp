// Convolutions in which each result reads one channel are stencils. The others are matrix products.
#include <algorithm>

#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/table.h"
#include "ops/window.h"

namespace fusee::ops {
namespace {

constexpr int64_t kMaxStencilTaps = 49;
constexpr int64_t kMaxUnfolded = 1 << 21;

/// x with the channel that each of `channels` results reads in that result's place.
Value spread_channels(Value x, const Expr& channels) {
  Exprs sizes = x.sizes();
  sizes[1] = channels;
  Exprs map = axes(sizes);
  map[1] = sym::floor_div(map[1], sym::floor_div(channels, x.size(1)));
  return x.size(1) == 1 ? x : remap(x, sizes, map);
}

Value stencil(Value input, Value weight, std::optional<Value> bias, const Window& window) {
  decline_unless(sym::floor_div(weight.numel(), weight.size(0)).value() <= kMaxStencilTaps);
  const Value x = spread_channels(input.widened(), weight.size(0));
  const Value weights = weight.widened();
  const Value y = fold(Op::Add, window, [&](const Tap& tap) {
    Exprs entry{axes(window.sizes)[1], 0};
    entry.insert(entry.end(), tap.offsets().begin(), tap.offsets().end());
    return tap.read(x, 0) * remap(weights, tap.sizes(), entry);
  });
  return bias ? y + along(bias->widened(), 1, y.rank()) : y;
}

/// The weight times a matrix with a row per channel and tap, and a column per window. No weight is repacked.
Value unfolded_product(Value x, Value weight, std::optional<Value> bias, const Window& window) {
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

  const Expr depth = sym::floor_div(weight.numel(), weight.size(0));
  const Value columns =
      reshape(pad(x, sizes, map, 0), {x.size(0), depth, sym::product(std::span(window.sizes).subspan(2))});
  const Value rows = expand(reshape(weight, {weight.size(0), depth}), {x.size(0), weight.size(0), depth});
  return reshape(matmul(rows, columns, bias ? std::optional(along(*bias, 1, 3)) : std::nullopt), window.sizes);
}

Value convolution(const Site& site, Value x, Value weight, std::optional<Value> bias, const Ints& stride,
                  const Ints& padding, const Ints& dilation, bool transposed) {
  decline_unless(!transposed && x.is_float() && !x.is_empty() && !weight.is_empty() && x.rank() == weight.rank());
  const Exprs weight_sizes = weight.sizes();
  const Ints kernel = sym::values(std::span(weight_sizes).subspan(2));
  const Window window = Window::sliding(site.result().sizes, x.rank() - 2, kernel, stride, padding, dilation);
  if (weight.size(1) == 1) return stencil(x, weight, bias, window);
  // Channels-last is the layout that ATen's own kernels want, and the unfolded matrix must not dwarf the input.
  const bool is_channels_first = site.result() == graph::Type::contiguous(x.dtype(), window.sizes);
  const Expr unfolded =
      sym::floor_div(site.result().numel(), weight.size(0)) * sym::floor_div(weight.numel(), weight.size(0));
  const bool is_compact = unfolded.value() <= std::max(kMaxUnfolded, x.numel().value());
  decline_unless(weight.size(1) == x.size(1) && !x.is_half() && is_channels_first && is_compact);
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
  const Exprs window = unflatten(map.back(), Exprs{sym::floor_div(sizes.back(), across), across});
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
