#include "ops/window.h"

#include <numeric>

#include "ops/movement.h"
#include "ops/reduce.h"
#include "sym/algebra.h"

namespace fusee::ops {
namespace {

/// Up to here a window is a chain of pointwise operations, which fuses with anything.
constexpr int64_t kMaxUnrolledTaps = 9;

int64_t entry(const Ints& list, int index) { return list.at(list.size() == 1 ? 0 : index); }

}  // namespace

Window Window::sliding(Exprs sizes, int rank, const Ints& kernel, const Ints& stride, const Ints& padding,
                       const Ints& dilation) {
  const Exprs at = axes(sizes);
  Window window{std::move(sizes), {}};
  for (int i = 0; i < rank; ++i) {
    const Expr first = at[at.size() - rank + i] * entry(stride, i) - entry(padding, i);
    window.reaches.push_back(
        {first, entry(kernel, i), entry(dilation, i), first + entry(kernel, i) * entry(dilation, i)});
  }
  return window;
}

Window Window::adaptive(Exprs sizes, int rank, const Exprs& input) {
  decline_unless(sym::product(sizes) != 0 && sym::product(input) != 0);
  const Exprs at = axes(sizes);
  Window window{std::move(sizes), {}};
  for (size_t dim = at.size() - rank; dim < at.size(); ++dim) {
    const Expr& in = input[dim];
    const Expr& out = window.sizes[dim];
    // A window starts at most `out - gcd` out-ths into an element, and is `in` out-ths long.
    const Expr taps = sym::ceil_div(in + out - std::gcd(sym::content(in), sym::content(out)), out);
    window.reaches.push_back({sym::floor_div(at[dim] * in, out), taps, 1, sym::ceil_div((at[dim] + 1) * in, out)});
  }
  return window;
}

Expr Window::taps() const {
  Expr count = 1;
  for (const Reach& reach : reaches) count = count * reach.taps;
  return count;
}

Tap::Tap(const Window& window, Exprs sizes, Exprs offsets)
    : window_(&window), sizes_(std::move(sizes)), offsets_(std::move(offsets)) {}

Value Tap::read(Value input, Value fill) const {
  Exprs map = axes(window_->sizes);
  map.resize(map.size() - offsets_.size());
  for (size_t dim = 0; dim < map.size(); ++dim) {
    if (input.size(static_cast<int64_t>(dim)) == 1) map[dim] = 0;
  }
  Expr room = 1;
  for (size_t i = 0; i < offsets_.size(); ++i) {
    const Window::Reach& reach = window_->reaches[i];
    map.push_back(reach.first + offsets_[i] * reach.step);
    room = sym::min(room, reach.end - map.back());
  }
  const Value element = pad(input, sizes_, std::move(map), fill);
  return sym::is_at_most(1, room) ? element : where(iota(input.graph(), sizes_, room) > 0, element, fill);
}

Value Tap::own(Value result) const { return remap(result, sizes_, axes(window_->sizes)); }

Value fold(Op op, const Window& window, c10::function_ref<Value(const Tap&)> term) {
  Exprs taps;
  for (const Window::Reach& reach : window.reaches) taps.push_back(reach.taps);
  if (const Expr count = window.taps(); count.is_constant() && count.value() <= kMaxUnrolledTaps) {
    Value total = term(Tap(window, window.sizes, unflatten(0, taps)));
    for (int64_t i = 1; i < count.value(); ++i)
      total = apply(op, {total, term(Tap(window, window.sizes, unflatten(i, taps)))});
    return total;
  }
  Exprs sizes = window.sizes;
  sizes.insert(sizes.end(), taps.begin(), taps.end());
  const Exprs at = axes(sizes);
  const Value terms = term(Tap(window, sizes, Exprs(at.end() - std::ssize(taps), at.end())));
  const Dims dims = dims_from(terms, static_cast<int>(window.sizes.size()));
  return squeeze(reduce(op, terms, dims), dims);
}

}  // namespace fusee::ops
