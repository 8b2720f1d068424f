// From the numbers of a graph to the constants that operators take.
#pragma once

#include <c10/core/Scalar.h>
#include <c10/util/FunctionRef.h>

#include "graph/graph.h"

namespace fusee::graph {

/// Throws sym::NotConstant.
c10::Scalar scalar_of(const sym::Number& number);

/// Passes the word of each of its numbers through `update`. If all are then constant, it becomes a plain constant.
void fold(Argument& argument, c10::function_ref<sym::Expr(const sym::Expr&)> update);

}  // namespace fusee::graph
