// Turns a recording into a graph in which nothing is changed in place.
//
// It goes by geometry, and so needs no table of views. Each buffer has a current value. An alias is a View of that
// value; a write to part of a buffer is an Update of it; a write to all of it just replaces it.
#pragma once

#include "graph/graph.h"
#include "trace/recording.h"

namespace fusee::passes {

/// A function's graph, with the nodes and the inputs of its backward passes after its own. The outputs and the writes
/// are the function's.
struct Joint {
  struct Pass {
    /// The positions of its nodes.
    int begin = 0;
    int end = 0;
    /// As in the recording, with kNone in the gaps.
    std::vector<graph::ValueId> tangents;
    std::vector<graph::ValueId> gradients;
  };

  graph::Graph graph;
  int forward_inputs = 0;
  std::vector<Pass> passes;
};

/// The graph has the recording's inputs and outputs, in order; an output is the memory of its buffer, in any dense
/// shape. Throws fusee::Error, with a reason for the user, if eager's answer is not defined by the values alone.
Joint functionalise(const tracing::Recording& recording);

}  // namespace fusee::passes
