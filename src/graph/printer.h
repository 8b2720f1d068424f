// The text form of a graph, one line for each input, node and write:
//
//   %0: f32[2, 3] = input
//   %1: f32[3, 2]{1, 3} = view(%0)  # aten::t "train.py:40"
//   %2: f32[3, 2] = call aten::cumsum(%1, 0, None)  # aten::cumsum "train.py:41"
//   %3: f32[3, 1] = reduce(%2, op=add, dims=[1])
//   %4: f32[2, 3] = neg(%0)
//   write %0 = %4
//   return %3
//
// A node shows those of `op`, `map`, `offset`, `dims`, `value` (its constant) and `number` that are set. `_` is kNone.
// A call has its arguments in the schema's order, as `written %1`, `tensors[%1, %2]`, `optional[_, %2]`, `number(n)`,
// `wrapped_number(n)`, `ints[n, 2]`, `scalars[n, 2]` or a constant. Then come any `answers(...)`, any
// `binds(p0 = size(0, 1), p1 = answer(0))`, and `guessed`. Types, numbers and constants are spelt as graph/spelling.h,
// sym/printer.h and graph/constants.h say.
#pragma once

#include <string>

#include "graph/graph.h"

namespace fusee::graph {

/// For people, and for any graph, valid or not. The scope follows as comments. A constant that has no text (a
/// generator, a script object, a sparse tensor) is shown by its kind between angle brackets, which `parse` refuses.
std::string print(const Graph& graph);
/// The line of one of its nodes.
std::string print(const Graph& graph, const Node& node);

/// `parse` gives a valid graph back to the bit: literals are bytes, and the text begins with the line `scope` and the
/// statements of sym/scope_text.h, each after that word.
std::string print_exactly(const Graph& graph);

}  // namespace fusee::graph
