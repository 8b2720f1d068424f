// The elements that the indexing operators name. Each function requires its indices to be in range.
#pragma once

#include "ops/movement.h"
#include "ops/site.h"

namespace fusee::ops {

/// What a negative index means. Operators differ in this.
enum class Negative : uint8_t { IsAnError, CountsFromTheEnd };

/// `index` as int64, within `[0, extent)`.
Value checked_index(Value index, const Expr& extent, Negative negative = Negative::IsAnError);

/// `x[indices]`, with None for a whole dimension. It declines masks, whose result has a size that depends on data.
Selection select_advanced(Value x, const OptionalValues& indices);
/// The slices of x along `dim` at the entries of a vector, as `index_select`. x has a dimension.
Selection select_slices(Value x, int64_t dim, Value index, Negative negative = Negative::IsAnError);
/// One element of x per entry of `index`, as `gather`. x has a dimension.
Selection select_elements(Value x, int64_t dim, Value index);
/// Elements by their row-major number, as `take`.
Selection select_flat(Value x, Value index);

}  // namespace fusee::ops
