// Pooling over the last two or three dimensions. One-dimensional pools arrive as two-dimensional ones.
#include "ops/functions.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/table.h"
#include "ops/window.h"

namespace fusee::ops {
namespace {

/// The maxima, and their row-major places within a plane: that of the first maximum, or of the last NaN.
Values window_maxima(Value input, const Window& window) {
  const Value x = input.widened();
  const Value lowest = neutral(Op::Max, x.dtype());
  const Value maxima = fold(Op::Max, window, [&](const Tap& tap) { return tap.read(x, lowest); });

  const size_t rank = window.reaches.size();
  const Exprs sizes = x.sizes();
  const Value places =
      iota(x.graph(), sizes, flatten(std::span<const Expr>(axes(sizes)).last(rank), std::span(sizes).last(rank)));
  const Value nowhere = neutral(Op::Min, c10::kLong);
  // Complemented places are negative and fall as the place rises, so the last NaN has the smallest key.
  const Value key = fold(Op::Min, window, [&](const Tap& tap) {
    const Value element = tap.read(x, lowest);
    const Value place = tap.read(places, nowhere);
    return where(is_nan(element), ~place, where(element == tap.own(maxima), place, nowhere));
  });
  return {maxima, where(key < 0, ~key, key)};
}

template <int kRank>
Values max_pool(const Site& site, Value x, const Ints& kernel, const Ints& stride, const Ints& padding,
                const Ints& dilation) {
  const Window window =
      Window::sliding(site.result().sizes, kRank, kernel, stride.empty() ? kernel : stride, padding, dilation);
  // A window that steps over the whole input may hold only padding, and then has no place to give.
  int dim = x.rank() - kRank;
  for (const Window::Reach& reach : window.reaches) {
    const Scalar size(x.graph(), x.size(dim++));
    decline_unless(reach.first.offset() == 0 || reach.step == 1 || size >= reach.step);
  }
  return window_maxima(x, window);
}

template <int kRank>
Values adaptive_max_pool(const Site& site, Value x) {
  return window_maxima(x, Window::adaptive(site.result().sizes, kRank, x.sizes()));
}

Value window_sums(Value x, const Window& window) {
  decline_unless(x.is_float());
  const Value wide = x.widened();
  return fold(Op::Add, window, [&](const Tap& tap) { return tap.read(wide, 0); });
}

/// The sums over how many taps lie within x, or within x and its padding.
Value window_means(Value x, const Window& window, bool counts_padding) {
  Expr count = 1;
  int dim = x.rank() - static_cast<int>(window.reaches.size());
  for (const Window::Reach& reach : window.reaches) {
    const Expr margin = counts_padding ? -reach.first.offset() : 0;
    count = count * (sym::min(reach.end, x.size(dim++) + margin) - sym::max(reach.first, -margin));
  }
  const Value sums = window_sums(x, window);
  return sums / iota(x.graph(), window.sizes, count).to(sums.dtype());
}

template <int kRank>
Value average_pool(const Site& site, Value x, const Ints& kernel, const Ints& stride, const Ints& padding,
                   bool ceil_mode, bool counts_padding, std::optional<int64_t> fixed_divisor) {
  const Window window =
      Window::sliding(site.result().sizes, kRank, kernel, stride.empty() ? kernel : stride, padding, {1});
  if (fixed_divisor) return window_sums(x, window) / *fixed_divisor;
  return ceil_mode || !counts_padding ? window_means(x, window, counts_padding)
                                      : window_sums(x, window) / window.taps();
}

template <int kRank>
Value adaptive_average_pool(const Site& site, Value x) {
  return window_means(x, Window::adaptive(site.result().sizes, kRank, x.sizes()), false);
}

}  // namespace

void add_pools(Table& table) {
  table.add("max_pool2d_with_indices", max_pool<2>);
  table.add("max_pool3d_with_indices", max_pool<3>);
  table.add("adaptive_max_pool2d", adaptive_max_pool<2>);
  table.add("adaptive_max_pool3d", adaptive_max_pool<3>);
  table.add("avg_pool2d", average_pool<2>);
  table.add("avg_pool3d", average_pool<3>);
  table.add("_adaptive_avg_pool2d", adaptive_average_pool<2>);
  table.add("_adaptive_avg_pool3d", adaptive_average_pool<3>);
}

}  // namespace fusee::ops
