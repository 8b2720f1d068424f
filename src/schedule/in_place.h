// Puts writes back in place.
//
// In the result, every Update and Scatter may overwrite the memory of its base: nothing names the base, or a view of
// it, afterwards. The graph's writes have become Updates of its inputs, as early as they need no undoing, and each
// output is a value that can have fresh memory of its own. The copies that this takes are plain casts, most of which
// fuse away.
#pragma once

#include <unordered_map>

#include "graph/graph.h"

namespace fusee::schedule {

struct InPlaceGraph {
  graph::Graph graph;
  /// For each Scatter into a small part of an input that may have to be undone: the addresses that it writes.
  std::unordered_map<graph::ValueId, graph::ValueId> journals;
};

InPlaceGraph write_in_place(const graph::Graph& graph);

inline bool overwrites_base(const graph::Node& node) {
  return node.kind == graph::Kind::Update || node.kind == graph::Kind::Scatter;
}

}  // namespace fusee::schedule
