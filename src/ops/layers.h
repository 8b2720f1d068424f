// The formulas of the layers that larger operators are made of. Each is defined in the file of its family.
#pragma once

#include "ops/site.h"

namespace fusee::ops {

/// In float, for a half type.
Value softmax(Value self, int64_t dim);
/// The result, the mean and the inverse deviation.
Values layer_norm(Value input, const Exprs& shape, std::optional<Value> weight, std::optional<Value> bias, double eps);
Value exact_gelu(Value x);
/// Where each of `values` would go in its row of `sorted`. These are the steps of eager's binary search, so that NaNs
/// and rows that are not sorted give its answer too.
Value search_sorted(Value given_sorted, Value given_values, bool from_the_right);

}  // namespace fusee::ops
