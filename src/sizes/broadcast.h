// Broadcasting. Whether a symbolic size is one is asked only where it meets a size that differs at the examples.
#pragma once

#include "sizes/site.h"

namespace fusee::sizes {

Exprs broadcast(const Site& site, const Exprs& a, const Exprs& b);

/// x seen with `sizes`, which are not negative. Guards that it expands to them.
Tensor expanded(const Site& site, Tensor x, const Exprs& sizes);

/// What a pointwise operator makes of these operands.
Result broadcast_result(const Site& site, Tensors operands);

}  // namespace fusee::sizes
