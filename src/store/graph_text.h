// Graphs as a file holds them: text that names nothing of this process, and that is trusted in nothing when it is read.
#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

namespace fusee::store {

/// For a graph fresh from functionalisation, with its scope. Throws fusee::Error, with the operator and the user's
/// line, for all that `read_graph` would refuse.
std::string write_graph(const graph::Graph& graph);
/// Gives a verified graph, whose parameters have the ids, the slots, the examples and the guards that they had.
/// Throws fusee::Error, as for an operator that reaches outside of its tensors.
graph::Graph read_graph(std::string_view text);

/// For a uniform expression.
std::string write_expression(const sym::Expr& expression);
/// Throws fusee::Error unless it is over parameters of `scope`, which may be null.
sym::Expr read_expression(std::string_view text, const sym::Scope* scope);

}  // namespace fusee::store
