// What the two halves of the verifier share. For the files of this folder only.
#pragma once

#include <fusee/error.h>

#include "graph/graph.h"
#include "graph/printer.h"

namespace fusee::graph {

class NodeRules {
 protected:
  NodeRules(const Graph& graph, const Node& node) : graph_(&graph), node_(&node) {}

  template <class... Words>
  void require(bool holds, const Words&... rule) const {
    if (!holds) throw Error(c10::str("fusee: invalid graph: ", rule..., ", in\n  ", print(*graph_, *node_)));
  }

  const Graph* graph_;
  const Node* node_;
};

/// The rules for a Call whose inputs and results are known to be values of the graph.
void verify_call(const Graph& graph, const Node& node);

}  // namespace fusee::graph
