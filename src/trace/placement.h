// Geometry that may have parameters. The questions go by the form of the expressions, so a yes holds in every call.
#pragma once

#include <span>

#include "graph/type.h"
#include "runtime/geometry.h"
#include "sym/scope.h"

namespace fusee::tracing {

graph::Placed placed_of(const runtime::Geometry& geometry);
inline bool is_constant(const graph::Placed& placed) { return placed.is_constant() && placed.offset.is_constant(); }

graph::Placed resolve(const sym::Scope& scope, graph::Placed placed);
void pin(sym::Scope& scope, const graph::Placed& placed);

/// Whether it has neither gaps nor repeats.
bool is_dense(const graph::Type& type);
/// Likewise, with `order` naming the dimensions from the slowest to the fastest.
bool is_dense(const graph::Type& type, std::span<const int> order);
bool is_row_major(const graph::Type& type);

/// The same strides, except that a row-major tensor with no elements gets those that ATen gives it.
sym::Exprs strides_even_if_empty(const graph::Type& type);

/// Whether both visit the same memory in the same order, whatever their dimensions of size one.
bool walk_alike(const graph::Placed& a, const graph::Placed& b);

}  // namespace fusee::tracing
