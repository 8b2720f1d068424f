// A convolution in which each result reads one channel is a stencil. The others are matrix products.
#pragma once

#include "ops/site.h"

namespace fusee::ops {

/// With fewer outputs to a group, the lanes of a product run along the image.
inline constexpr int64_t kFewChannels = 12;

/// An image has a batch, channels, and then the dimensions of its *pixels*. A *tap* is a place within the kernel.
struct Convolution {
  /// With its padding, so that every tap of every pixel lies within it. Its number of channels is constant.
  Value image;
  /// Its sizes are constant.
  Value weight;
  std::optional<Value> bias;
  /// An entry for each dimension of the pixels.
  Ints stride;
  Ints dilation;
  /// Of the result.
  Exprs sizes;

  int64_t groups() const { return image.size(1).value() / inputs_per_group(); }
  int64_t inputs_per_group() const { return weight.size(1).value(); }
  int64_t outputs_per_group() const { return weight.size(0).value() / groups(); }
  /// How many terms an element of the result has.
  int64_t depth() const { return weight.numel().value() / weight.size(0).value(); }
};

/// Declines what ATen does faster.
Value convolve(const Convolution& convolution);
/// From the gradient of the result. Reads neither the weight's elements nor the bias.
Value weight_gradient(const Convolution& convolution, Value gradient);

/// The first `rank` dimensions of x are those of an image. Only its channels stay.
Value sum_over_places(Value x, int rank);
/// x with this many zeros on both sides of each dimension of its pixels.
Value padded(Value x, const Ints& padding);
/// x after this many zeros, which may be fewer than none, cut off or filled up with zeros to `sizes`.
Value padded(Value x, const Ints& before, Exprs sizes);

inline std::span<const Expr> pixels_of(const Exprs& image) { return std::span(image).subspan(2); }

/// A *place* is a batch and a pixel: an image's sizes or coordinates, without the channel.
inline Exprs places_of(Exprs image) {
  image.erase(image.begin() + 1);
  return image;
}

inline Exprs with_channel(Exprs place, const Expr& channel) {
  place.insert(place.begin() + 1, channel);
  return place;
}

inline Exprs joined(Exprs front, std::span<const Expr> back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

}  // namespace fusee::ops
