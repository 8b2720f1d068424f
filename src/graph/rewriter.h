// How a pass rebuilds a graph: node by node, into a new one.
#pragma once

#include "graph/graph.h"

namespace fusee::graph {

class Rewriter {
 public:
  /// Starts the new graph with the inputs of `from`, which must outlive the rewriter.
  explicit Rewriter(const Graph& from);

  /// The value that stands for `old` in the new graph.
  ValueId operator[](ValueId old) const { return old == kNone ? kNone : replacements_[old]; }
  void replace(ValueId old, ValueId with) { replacements_[old] = with; }

  /// `node` with its inputs in the new graph. Its results are still the old ones.
  Node translate(const Node& node) const;
  /// Appends a translated node, whose results keep their types and replace the old ones.
  void keep(Node translated);

  Graph& graph() { return to_; }
  /// Carries the outputs and the writes over.
  Graph finish() &&;

 private:
  const Graph* from_;
  Graph to_;
  std::vector<ValueId> replacements_;
};

}  // namespace fusee::graph
