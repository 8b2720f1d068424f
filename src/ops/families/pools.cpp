// Pooling over the last two or three dimensions. One-dimensional pools arrive as two-dimensional ones.
// A gradient is a pool too: each element of the input sums over the windows that hold it.
#include "ops/functions.h"
#include "ops/limits.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/selection.h"
#include "ops/table.h"
#include "ops/window.h"

namespace fusee::ops {
namespace {

/// Past this many windows to an element, scattering the gradients of their maxima is less work than searching for them.
constexpr int64_t kMaxSearchedWindows = 9;

/// For each element of x, the range of the windows of a sliding `window` whose span it lies in.
Window windows_over(Value x, const Window& window) {
  const Exprs at = axes(x.sizes());
  Window covering{x.sizes(), {}};
  int dim = x.rank() - static_cast<int>(window.reaches.size());
  for (const Window::Reach& reach : window.reaches) {
    // A single window does not tell its stride. Any will do, as no other window lies within the gradient.
    const Expr span = (reach.taps - 1) * reach.step + 1;
    const Expr stride = window.sizes[dim] == 1 ? span : Expr(reach.first.stride(dim).value_or(1));
    const Expr place = at[dim++] - reach.first.offset();
    covering.reaches.push_back(
        {sym::floor_div(place - span, stride) + 1, sym::ceil_div(span, stride), 1, sym::floor_div(place, stride) + 1});
  }
  return covering;
}

/// How many elements the last `rank` dimensions hold.
Expr plane_size(Value x, size_t rank) { return extent(x, dims_from(x, x.rank() - static_cast<int>(rank))); }

/// The row-major place of each element of x within its plane.
Value places_in_plane(Value x, size_t rank) {
  const Exprs sizes = x.sizes();
  const Expr place = flatten(std::span<const Expr>(axes(sizes)).last(rank), std::span(sizes).last(rank));
  return narrowed(iota(x.graph(), sizes, place), plane_size(x, rank));
}

/// The maxima, and their row-major places within a plane: that of the first maximum, or of the last NaN.
Values window_maxima(Value input, const Window& window) {
  const Value x = input.widened();
  const Value lowest = neutral(Op::Max, x.dtype());
  const Value maxima = fold(Op::Max, window, [&](const Tap& tap) { return tap.read(x, lowest); });

  const Value places = places_in_plane(x, window.reaches.size());
  const Value nowhere = neutral(Op::Min, places.dtype());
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

Value scatter_to_places(Value grad, Value x, Value places, size_t rank) {
  const auto as_planes = [&](Value image) {
    Exprs sizes = image.sizes();
    sizes.resize(sizes.size() - rank);
    sizes.push_back(plane_size(image, rank));
    return reshape(image, sizes);
  };
  const Value zeros = full(x.graph(), graph::Type::contiguous(grad.dtype(), as_planes(x).sizes()), 0);
  return reshape(scatter(zeros, select_elements(zeros, -1, as_planes(places)), as_planes(grad), Op::Add), x.sizes());
}

/// `places` are those that the pool gave, so each lies within its window.
Value window_maxima_backward(Value given, Value x, Value places, const Window& covering) {
  const Value grad = given.widened();
  const size_t rank = covering.reaches.size();
  if (covering.taps().estimate() > kMaxSearchedWindows) return scatter_to_places(grad, x, places, rank);
  const Value own = expand(places_in_plane(x, rank), x.sizes());
  const Value chosen = places.to(own.dtype());
  const auto share = [&](const Tap& tap) { return where(tap.read(chosen, -1) == tap.own(own), tap.read(grad, 0), 0); };
  return fold(Op::Add, covering, share);
}

template <int kRank>
Value max_pool_backward(Value grad, Value x, const Ints& kernel, const Ints& stride, const Ints& padding,
                        const Ints& dilation, bool /*ceil_mode*/, Value places) {
  const Window window =
      Window::sliding(grad.sizes(), kRank, kernel, stride.empty() ? kernel : stride, padding, dilation);
  return window_maxima_backward(grad, x, places, windows_over(x, window));
}

/// The adaptive windows that hold an element are those that it would pool, if the sizes were exchanged.
template <int kRank>
Value adaptive_max_pool_backward(Value grad, Value x, Value places) {
  return window_maxima_backward(grad, x, places, Window::adaptive(x.sizes(), kRank, grad.sizes()));
}

Value window_sums(Value x, const Window& window) {
  decline_unless(x.is_float());
  const Value wide = x.widened();
  return fold(Op::Add, window, [&](const Tap& tap) { return tap.read(wide, 0); });
}

/// For each window, how many taps lie within x, or within x and its padding.
Value taps_within(Value x, const Window& window, bool counts_padding) {
  Expr count = 1;
  int dim = x.rank() - static_cast<int>(window.reaches.size());
  for (const Window::Reach& reach : window.reaches) {
    const Expr margin = counts_padding ? -reach.first.offset() : 0;
    count = count * (sym::min(reach.end, x.size(dim++) + margin) - sym::max(reach.first, -margin));
  }
  return iota(x.graph(), window.sizes, count).to(x.widened().dtype());
}

struct Averaging {
  Window window;
  Value divisor;
};

/// For a result of `sizes`. The arguments are those of `avg_pool2d`, from its input at `first`.
Averaging averaging(const Site& site, size_t first, const Exprs& sizes, int rank) {
  const auto kernel = site.read<Ints>(first + 1);
  const auto stride = site.read<Ints>(first + 2);
  const bool ceil_mode = site.read<bool>(first + 4);
  const bool counts_padding = site.read<bool>(first + 5);
  const Window window =
      Window::sliding(sizes, rank, kernel, stride.empty() ? kernel : stride, site.read<Ints>(first + 3), {1});
  if (const auto fixed = site.read<std::optional<int64_t>>(first + 6)) return {window, *fixed};
  if (counts_padding && !ceil_mode) return {window, window.taps()};
  return {window, taps_within(site.read<Value>(first), window, counts_padding)};
}

template <int kRank>
Value average_pool(const Site& site, Value x) {
  const auto [window, count] = averaging(site, 0, site.result().sizes, kRank);
  return window_sums(x, window) / count;
}

template <int kRank>
Value average_pool_backward(const Site& site, Value grad, Value x) {
  const auto [window, count] = averaging(site, 1, grad.sizes(), kRank);
  return window_sums(grad.widened() / count, windows_over(x, window));
}

template <int kRank>
Value adaptive_average_pool(const Site& site, Value x) {
  const Window window = Window::adaptive(site.result().sizes, kRank, x.sizes());
  return window_sums(x, window) / taps_within(x, window, false);
}

template <int kRank>
Value adaptive_average_pool_backward(Value grad, Value x) {
  const Value count = taps_within(x, Window::adaptive(grad.sizes(), kRank, x.sizes()), false);
  return window_sums(grad.widened() / count, Window::adaptive(x.sizes(), kRank, grad.sizes()));
}

void add_pool_gradients(Table& table) {
  table.add("max_pool2d_with_indices_backward", max_pool_backward<2>);
  table.add("max_pool3d_with_indices_backward", max_pool_backward<3>);
  table.add("adaptive_max_pool2d_backward", adaptive_max_pool_backward<2>);
  table.add("adaptive_max_pool3d_backward", adaptive_max_pool_backward<3>);
  table.add("avg_pool2d_backward", average_pool_backward<2>);
  table.add("avg_pool3d_backward", average_pool_backward<3>);
  table.add("_adaptive_avg_pool2d_backward", adaptive_average_pool_backward<2>);
  table.add("_adaptive_avg_pool3d_backward", adaptive_average_pool_backward<3>);
}

}  // namespace

void add_pools(Table& table) {
  add_pool_gradients(table);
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
