// Compares sizes and strides as they are in general: when no size is zero or one.
#pragma once

#include <optional>

#include "sym/expr.h"

namespace fusee::tracing {

/// 1 if `a` is then the greater and -1 if `b` is. Nothing if they may be equal even so, or if one may be negative.
std::optional<int> compare_in_general(const sym::Expr& a, const sym::Expr& b);

}  // namespace fusee::tracing
