// The ways in which a matrix product is computed: written out, as one Matmul, or as the sum of several.
#pragma once

#include "ops/value.h"

namespace fusee::ops {

/// `a @ b + c`, for operands of one rank. Half types give float. Declines what ATen does faster.
Value matrix_product(Value a, Value b, std::optional<Value> c = std::nullopt);

/// Into how many products one with this many results is cut along its depth, so that threads have a part each and read
/// no operand twice. It divides `divisible`, and does not depend on the number of threads.
int64_t parts_of_depth(const Expr& results, const Expr& depth, const Expr& divisible);

}  // namespace fusee::ops
