// The sizes and strides of `view`.
#pragma once

#include "sizes/site.h"

namespace fusee::sizes {

/// `requested`, with the size that -1 stands for. Guards that they hold as many elements as x.
Exprs sizes_holding(const Site& site, const Tensor& x, Exprs requested);

/// The strides that show the elements of x in row-major order with `sizes`, which hold as many. Both are resolved.
/// Nothing is asked if the view exists for general sizes. Otherwise what makes it exist at the examples is guarded.
Exprs view_strides(const Site& site, const Tensor& x, const Exprs& sizes);

}  // namespace fusee::sizes
