// What the parts of the verifier share. For the files of this folder only.
#pragma once

#include <algorithm>

#include "graph/failure.h"
#include "graph/graph.h"
#include "graph/printer.h"

namespace fusee::graph {

inline bool broadcasts(const sym::Exprs& from, const sym::Exprs& to) {
  const auto fits = [](const sym::Expr& size, const sym::Expr& full) { return size == 1 || size == full; };
  return from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(), fits);
}

class NodeRules {
 protected:
  NodeRules(const Graph& graph, const Node& node) : graph_(&graph), node_(&node) {}

  template <class... Words>
  void require(bool holds, const Words&... rule) const {
    if (!holds) throw Error(c10::str(kInvalidGraph, rule..., ", in\n  ", print(*graph_, *node_)));
  }

  int input_count() const { return static_cast<int>(node_->inputs.size()); }
  const Type& input(int index) const { return graph_->type(node_->inputs[index]); }
  const Type& result() const { return graph_->type(node_->result()); }

  void keeps_dtype(int index) const {
    require(input(index).dtype == result().dtype, "input ", index, " must have the result's dtype");
  }

  const Graph* graph_;
  const Node* node_;
};

/// The rules for a Call whose inputs and results are known to be values of the graph.
void verify_call(const Graph& graph, const Node& node);
/// Likewise for an Attention, but for its map.
void verify_attention(const Graph& graph, const Node& node);

}  // namespace fusee::graph
