// Nothing is scattered, and no zeros are put between the pixels: each pixel of the result gathers what reaches it.
#include "ops/convolution_transposed.h"

#include <algorithm>

#include "ops/convolution.h"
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

/// What each pixel of x gives through each tap: an image with the result's channels, and then the kernel's dimensions.
Value shares_of(Value x, Value weight, int64_t groups) {
  const Exprs image = x.sizes();
  const Exprs kernel = weight.sizes();
  const Expr inputs = sym::floor_div(kernel[0], groups);
  const Expr& outputs = kernel[1];
  const Exprs sizes = joined(joined({image[0], outputs * groups}, pixels_of(image)), pixels_of(kernel));
  const Exprs at = axes(sizes);
  const std::span<const Expr> pixel = pixels_of(at).first(image.size() - 2);
  const Expr tap = flatten(std::span(at).subspan(image.size()), pixels_of(kernel));
  const Expr group = sym::floor_div(at[1], outputs);
  const Expr output = sym::mod(at[1], outputs);
  const Expr taps = sym::product(pixels_of(kernel));
  if (inputs == 1) {
    const Value factors = laid_out(transpose(reshape(weight, {sizes[1], taps}), 0, 1));
    return remap(x, sizes, joined({at[0], group}, pixel)) * remap(factors, sizes, {tap, at[1]});
  }

  const Exprs places = joined({image[0]}, pixels_of(image));
  const Exprs left{groups, sym::product(places), inputs};
  const Exprs l = axes(left);
  Exprs source = unflatten(l[1], places);
  source.insert(source.begin() + 1, l[0] * inputs + l[2]);

  const Exprs right{groups, inputs, taps * outputs};
  const Exprs r = axes(right);
  const Exprs entry = joined({r[0] * inputs + r[1], sym::mod(r[2], outputs)},
                             unflatten(sym::floor_div(r[2], outputs), pixels_of(kernel)));
  const Value factors = laid_out(remap(weight, right, entry));
  return remap(matmul(remap(x, left, source), factors, std::nullopt), sizes,
               {group, flatten(joined({at[0]}, pixel), places), tap * outputs + output});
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

  const Value shares = shares_of(x, weight, sliding.groups);
  std::optional<Value> total;
  for (int64_t number = 0; number < sym::product(counts).value(); ++number) {
    const Exprs digits = unflatten(number, counts);
    Exprs map = axes(sizes);
    for (int dim = 0; dim < rank; ++dim) {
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
    const Value share = pad(shares, sizes, std::move(map), 0);
    total = total ? *total + share : share;
  }
  return *total;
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
