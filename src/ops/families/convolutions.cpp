// Convolutions in which each result reads one channel are stencils. The others are matrix products, left to ATen.
#include "ops/movement.h"
#include "ops/table.h"
#include "ops/window.h"

namespace fusee::ops {
namespace {

constexpr int64_t kMaxStencilTaps = 49;

/// x with the channel that each of `channels` results reads in that result's place.
Value spread_channels(Value x, const Expr& channels) {
  Exprs sizes = x.sizes();
  sizes[1] = channels;
  Exprs map = axes(sizes);
  map[1] = sym::floor_div(map[1], sym::floor_div(channels, x.size(1)));
  return x.size(1) == 1 ? x : remap(x, sizes, map);
}

Value stencil(const Site& site, Value input, Value weight, std::optional<Value> bias, const Ints& stride,
              const Ints& padding, const Ints& dilation, bool transposed) {
  decline_unless(!transposed && input.is_float() && !input.is_empty() && !weight.is_empty());
  const Exprs weight_sizes = weight.sizes();
  const std::span<const Expr> kernel = std::span(weight_sizes).subspan(2);
  decline_unless(weight.size(1) == 1 && input.rank() == weight.rank() &&
                 sym::product(kernel).value() <= kMaxStencilTaps);

  const Value x = spread_channels(input.widened(), weight.size(0));
  const Value weights = weight.widened();
  const Window window =
      Window::sliding(site.result().sizes, x.rank() - 2, sym::values(kernel), stride, padding, dilation);
  const Value y = fold(Op::Add, window, [&](const Tap& tap) {
    Exprs entry{axes(window.sizes)[1], 0};
    entry.insert(entry.end(), tap.offsets().begin(), tap.offsets().end());
    return tap.read(x, 0) * remap(weights, tap.sizes(), entry);
  });
  return bias ? y + along(bias->widened(), 1, y.rank()) : y;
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
  table.add("convolution", stencil);
  table.add("im2col", image_to_columns);
}

}  // namespace fusee::ops
