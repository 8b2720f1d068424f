// The text form of a graph, one line for each input, node and write:
//
//   %0: f32[2, 3] = input
//   %1: f32[3, 2]{1, 3} = view(%0, offset=0)  # aten::t "train.py:40"
//   %2: f32[3, 2] = call aten::cumsum(%1, 0, None)  # aten::cumsum "train.py:41"
//   return %2
//
// Strides stand in braces where they are not contiguous, and the device follows an `@` where it is not the CPU.
#pragma once

#include <string>

#include "graph/graph.h"

namespace fusee::graph {

/// Takes any graph, valid or not. `parse` gives it back, unless it holds a constant that has no text (a generator, a
/// script object, a sparse tensor), which is shown by its kind between angle brackets.
std::string print(const Graph& graph);

}  // namespace fusee::graph
