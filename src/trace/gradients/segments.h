// Cuts autograd's graph of a function into the pieces that can each be one node.
//
// A caller may ask for the gradient at a result, or put a hook on it. Where another result depends on that one, all of
// its gradient must arrive there through autograd, so the graph is cut. Other edges may cross the same cut. It is also
// cut where the paths from two results meet: autograd runs all that a node has an edge to, even with no gradient for
// it.
#pragma once

#include "trace/gradients/history.h"

namespace fusee::tracing {

struct Segment {
  std::vector<Node*> nodes;
  /// Where gradients come in: from results, and from earlier segments.
  std::vector<Edge> entries;
  /// Where they leave: to later segments, and to the nodes outside.
  std::vector<Edge> exits;

  /// Runs its nodes and no others, and keeps what they have saved. Takes a gradient for each entry and gives one for
  /// each exit; any may be undefined. They have a history if the grad mode is on. No `.grad` is set.
  std::vector<at::Tensor> run(std::span<const at::Tensor> gradients) const;
};

/// From the results to the inputs. Graphs of one shape are cut alike. The nodes of `roots` are inside.
std::vector<Segment> cut(std::span<const Edge> roots, c10::function_ref<bool(const Node&)> is_inside);

}  // namespace fusee::tracing
