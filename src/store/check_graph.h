// What functionalisation guarantees beyond the verifier's rules, checked for a graph that came from a file.
#pragma once

#include "graph/graph.h"

namespace fusee::store {

/// Throws fusee::Error, with the operator and the user's line, at the first call that store/operators.h objects to.
void check_operators(const graph::Graph& graph);

/// Throws fusee::Error unless the graph is valid, and so are its sizes and views at the examples; it has only the kinds
/// of node that functionalisation makes; its calls fit their schemas; and each datum is read, in order, before its use.
void check_graph(const graph::Graph& graph);

/// Whether it has no symbol, and no parameter unless there is a scope.
bool is_over(const sym::Expr& expression, const sym::Scope* scope);

}  // namespace fusee::store
