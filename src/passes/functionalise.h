// Turns a recording into a graph in which nothing is changed in place.
//
// It goes by geometry, and so needs no table of views. Each buffer has a current value. An alias is a View of that
// value; a write to part of a buffer is an Update of it; a write to all of it just replaces it.
#pragma once

#include "graph/graph.h"
#include "trace/recording.h"

namespace fusee::passes {

/// The graph has the recording's inputs and outputs, in order; an output is the memory of its buffer, in any dense
/// shape. Throws fusee::Error, with a reason for the user, if eager's answer is not defined by the values alone.
graph::Graph functionalise(const tracing::Recording& recording);

}  // namespace fusee::passes
