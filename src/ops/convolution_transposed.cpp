// Nothing is scattered, and no zeros are put between the pixels: each pixel of the result gathers what reaches it.
#include "ops/convolution_transposed.h"

#include <algorithm>

#include "ops/convolution.h"
#include "ops/functions.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace fusee::ops {
namespace {

/// Each is code in whatever reads the result.
constexpr int64_t kMaxSharesPerPixel = 64;

bool has_no_stride(const Sliding& sliding) { return std::ranges::max(sliding.stride) == 1; }

/// A contiguous copy, which no pass drops. A weight that is read many times is so rearranged once.
Value laid_out(Value x) { return view(copy_as(x, graph::Type::contiguous(x.dtype(), x.sizes())), x.sizes(), 0); }

/// The weight as groups, taps, inputs and outputs.
Value by_tap_then_input(Value weight, int64_t groups) {
  const Exprs kernel = weight.sizes();
  const Exprs sizes{groups, sym::product(pixels_of(kernel)), sym::floor_div(kernel[0], groups), kernel[1]};
  const Exprs at = axes(sizes);
  const Value moved =
      remap(weight, sizes, joined({at[0] * sizes[2] + at[2], at[3]}, unflatten(at[1], pixels_of(kernel))));
  return sizes[1] == 1 ? moved : laid_out(moved);
}

/// The zeros that go before x, for the reversed kernel to slide over it.
Ints margins_of(Value weight, const Sliding& sliding) {
  Ints margins;
  for (size_t dim = 0; dim < sliding.padding.size(); ++dim)
    margins.push_back((weight.sizes()[dim + 2].value() - 1) * sliding.dilation[dim] - sliding.padding[dim]);
  return margins;
}

Value with_margins(Value x, Value weight, const Sliding& sliding, Exprs sizes) {
  const Ints margins = margins_of(weight, sliding);
  sizes[1] = x.size(1);
  for (size_t dim = 0; dim < margins.size(); ++dim)
    sizes[dim + 2] = sizes[dim + 2] + margins[dim] + sliding.padding[dim];
  return padded(x, margins, std::move(sizes));
}

/// Without a stride it is a convolution, with the taps in reverse.
Value by_reversed_kernel(Value x, Value weight, const Sliding& sliding, const Exprs& sizes) {
  Exprs kernel = weight.sizes();
  const Expr outputs = kernel[1];
  kernel[1] = sym::floor_div(kernel[0], sliding.groups);
  kernel[0] = sizes[1];
  const Exprs at = axes(kernel);
  const Expr tap = sym::product(pixels_of(kernel)) - 1 - flatten(pixels_of(at), pixels_of(kernel));
  const Value reversed = remap(by_tap_then_input(weight, sliding.groups), kernel,
                               {sym::floor_div(at[0], outputs), tap, at[1], sym::mod(at[0], outputs)});
  return convolve(
      {with_margins(x, weight, sliding, sizes), reversed, std::nullopt, sliding.stride, sliding.dilation, sizes});
}

/// The *shares*: what each pixel of x gives through each tap. They are an image with the result's channels, and then
/// the kernel's dimensions.
Value shares_of(Value x, Value weight, int64_t groups) {
  const Exprs kernel = weight.sizes();
  const Expr inputs = sym::floor_div(kernel[0], groups);
  const Expr& outputs = kernel[1];
  const Exprs places = places_of(x.sizes());

  const Exprs left{groups, sym::product(places), inputs};
  const Exprs l = axes(left);
  const Value pixels = remap(x, left, with_channel(unflatten(l[1], places), l[0] * inputs + l[2]));

  const Exprs right{groups, inputs, sym::product(pixels_of(kernel)) * outputs};
  const Exprs r = axes(right);
  const Exprs taps = unflatten(sym::floor_div(r[2], outputs), pixels_of(kernel));
  const Value factors = laid_out(remap(weight, right, joined({r[0] * inputs + r[1], sym::mod(r[2], outputs)}, taps)));

  const Exprs sizes = joined(with_channel(places, outputs * groups), pixels_of(kernel));
  const Exprs at = axes(sizes);
  const Expr tap = flatten(std::span(at).subspan(x.rank()), pixels_of(kernel));
  return remap(matmul(pixels, factors, std::nullopt), sizes,
               {sym::floor_div(at[1], outputs), flatten(places_of({at.begin(), at.begin() + x.rank()}), places),
                tap * outputs + sym::mod(at[1], outputs)});
}

/// The shares of a depthwise kernel are not worth storing. Adds those that `map` names, if they exist.
Value add_depthwise_shares(Value total, Value x, Value weight, const Exprs& sizes, const Exprs& map) {
  const Exprs kernel = weight.sizes();
  const Exprs table = joined({kernel.begin() + 2, kernel.end()}, Exprs{sizes[1]});
  const Value factors =
      reshape(laid_out(transpose(reshape(weight, {sizes[1], sym::product(pixels_of(kernel))}), 0, 1)), table);
  const Exprs tap(map.begin() + x.rank(), map.end());
  Exprs source(map.begin(), map.begin() + x.rank());
  source[1] = sym::floor_div(source[1], kernel[1]);
  // A tap outside of the kernel reads outside of the batch, so that no infinity is multiplied by its zero.
  for (size_t dim = 0; dim < tap.size(); ++dim) source[0] = source[0] + sym::floor_div(tap[dim], table[dim]) * sizes[0];
  return multiply_add(pad(x, sizes, std::move(source), 0), pad(factors, sizes, joined(tap, Exprs{map[1]}), 0), total);
}

/// Where among the shares each pixel of the result finds the one that has these digits.
Exprs map_to_share(const Exprs& sizes, const Exprs& kernel, const Sliding& sliding, const Exprs& digits) {
  Exprs map = axes(sizes);
  for (size_t dim = 0; dim < digits.size(); ++dim) {
    const int64_t stride = sliding.stride[dim];
    const bool is_dense = sliding.dilation[dim] == 1;
    // With the pixel's own phase apart, the scheduler can give each phase code of its own, without the idle taps.
    const Expr offset = sym::mod(map[dim + 2], stride) + sliding.padding[dim] -
                        digits[dim] * (is_dense ? stride : sliding.dilation[dim]);
    const Expr phase = sym::mod(offset, stride);
    map[dim + 2] = sym::floor_div(map[dim + 2], stride) + sym::floor_div(offset, stride);
    // A dilated tap that falls between the pixels of x is sent out of the kernel.
    map.push_back(is_dense ? digits[dim] * stride + phase : digits[dim] + phase * kernel[dim + 2]);
  }
  return map;
}

/// With a stride, only some taps reach a pixel. One product gives all shares, and each pixel sums its own.
Value by_shares(Value x, Value weight, const Sliding& sliding, const Exprs& sizes) {
  const int rank = x.rank() - 2;
  const Exprs kernel = weight.sizes();
  Exprs counts;
  for (int dim = 0; dim < rank; ++dim)
    counts.push_back(sliding.dilation[dim] == 1 ? sym::ceil_div(kernel[dim + 2], sliding.stride[dim])
                                                : kernel[dim + 2]);
  decline_unless(!x.is_half() && sym::product(counts).value() <= kMaxSharesPerPixel);

  std::optional<Value> shares;
  if (kernel[0] != sliding.groups) shares = shares_of(x, weight, sliding.groups);
  Value total = x.constant(0);
  for (int64_t number = 0; number < sym::product(counts).value(); ++number) {
    const Exprs map = map_to_share(sizes, kernel, sliding, unflatten(number, counts));
    total = shares ? total + pad(*shares, sizes, map, 0) : add_depthwise_shares(total, x, weight, sizes, map);
  }
  return total;
}

}  // namespace

Value convolve_transposed(Value x, Value weight, const Sliding& sliding, const Exprs& sizes) {
  return has_no_stride(sliding) ? by_reversed_kernel(x, weight, sliding, sizes) : by_shares(x, weight, sliding, sizes);
}

Value as_transpose_stores(Value x, Value weight, const Sliding& sliding, const Exprs& sizes) {
  const Ints margins = margins_of(weight, sliding);
  if (!has_no_stride(sliding) || std::ranges::min(margins) < 0) return x;
  Exprs map = axes(x.sizes());
  for (size_t dim = 0; dim < margins.size(); ++dim) map[dim + 2] = map[dim + 2] + margins[dim];
  return remap(with_margins(x, weight, sliding, sizes), x.sizes(), std::move(map));
}

}  // namespace fusee::ops
