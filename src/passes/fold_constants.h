// Computes once what depends only on constants: on literals, and on inputs that keep their values.
#pragma once

#include <functional>
#include <span>

#include "graph/graph.h"

namespace fusee::passes {

/// For each value, whether it is the same in every call. `frozen` are positions among the inputs.
std::vector<bool> find_constants(const graph::Graph& graph, std::span<const int> frozen);

/// Gives the outputs of a graph that has no parameters, and whose inputs are those at these positions of the original.
using Evaluator = std::function<std::vector<at::Tensor>(const graph::Graph&, std::span<const int> positions)>;

/// Turns constants into literals, and drops the checks that they pass. What is cheaper to inline than to load stays,
/// as a broadcast or a mask does. So does an input that is read as it is, or through a view: it is not copied.
graph::Graph fold_constants(const graph::Graph& graph, std::span<const int> frozen, const Evaluator& evaluate);

}  // namespace fusee::passes
