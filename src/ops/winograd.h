// A 3 by 3 convolution with 16 multiplications for four pixels, in place of 36.
//
// The result is cut into *tiles* of 2 by 2 pixels. The 4 by 4 pixels that a tile reads, and the kernel, are each
// transformed to 16 *points*. Each point is a matrix product over the channels, and the tile is a sum of their results.
// This is F(2x2, 3x3) of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016). Its transforms
// only add and halve, which keeps its error under twice that of the plain sum; larger tiles lose much more.
#pragma once

#include "ops/convolution.h"

namespace fusee::ops {

/// Needs one group, no stride or dilation, and an image with room for whole tiles.
Value winograd(const Convolution& convolution);

}  // namespace fusee::ops
