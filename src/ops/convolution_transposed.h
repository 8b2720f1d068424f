// The transpose of a convolution, which is also the gradient of its input.
#pragma once

#include "ops/site.h"

namespace fusee::ops {

/// How a kernel moves over an image. Each list has an entry for each dimension of the pixels.
struct Sliding {
  Ints stride;
  Ints padding;
  Ints dilation;
  int64_t groups = 1;
};

/// Spreads x over an image of `sizes`, which the convolution would turn into one of x's sizes. The weight and all
/// numbers of channels are constant. Declines what ATen does faster.
Value convolve_transposed(Value x, Value weight, const Sliding& sliding, const Exprs& sizes);

/// x, read from the padded copy that `convolve_transposed` keeps of it, if it does. So x need not be stored as well.
Value as_transpose_stores(Value x, Value weight, const Sliding& sliding, const Exprs& sizes);

}  // namespace fusee::ops
