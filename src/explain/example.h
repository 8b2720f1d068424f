// The sizes of the call that a program was compiled for.
#pragma once

#include <string>

#include "graph/graph.h"
#include "graph/spelling.h"
#include "sym/scope.h"

namespace fusee::explain {

/// `expr` is uniform.
inline int64_t example(const graph::Graph& graph, const sym::Expr& expr) {
  return graph.scope ? graph.scope->example(expr) : expr.value();
}

/// As "f32[2, 3]".
inline std::string spell_example(const graph::Graph& graph, const graph::Type& type) {
  std::vector<int64_t> sizes(type.sizes.size());
  std::ranges::transform(type.sizes, sizes.begin(), [&](const sym::Expr& size) { return example(graph, size); });
  return c10::str(graph::name_of(type.dtype), c10::IntArrayRef(sizes));
}

}  // namespace fusee::explain
