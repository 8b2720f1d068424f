// The ways in which a convolution is computed. families/convolutions.cpp chooses among them.
#pragma once

#include "ops/site.h"

namespace fusee::ops {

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

/// Written out tap by tap, as pointwise operations that follow the image's layout. Needs one input per group.
Value stencil(const Convolution& convolution);

/// The windows of all images times the weight. The lanes run along the channels, which end up last in memory.
Value product_along_channels(const Convolution& convolution);

/// The weight times the windows of each row of an image. The lanes run along that row.
Value product_along_rows(const Convolution& convolution);

}  // namespace fusee::ops
