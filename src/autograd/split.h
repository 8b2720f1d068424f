// Splits a joint graph into the forward pass and what that must save.
#pragma once

#include <vector>

#include "passes/functionalise.h"

namespace fusee::autograd {

struct Saved {
  graph::ValueId value = graph::kNone;
  /// Among the forward graph's inputs if it is one, and else among its outputs.
  int position = 0;
  bool is_input = false;
  /// Whether the caller has it too. Eager saves it as well then, and so raises once it has been written.
  bool is_shared = false;
  /// As it is kept. One that is not shared need not have eager's strides.
  graph::Type type;
};

/// `value`, or a copy with the strides of `type`.
graph::ValueId laid_out(graph::Graph& graph, graph::ValueId value, const graph::Type& type);

struct Split {
  explicit Split(passes::Joint given);

  /// The function's own outputs, then the saved values that are not shared.
  graph::Graph forward() const;

  /// Whether the forward pass has the value, or the base that it is a view of.
  bool is_forward(graph::ValueId value) const;

  passes::Joint joint;
  int forward_size = 0;
  std::vector<Saved> saved;
  /// For each value, its position in `saved`, or -1.
  std::vector<int> saved_as;
  /// That of the backward passes, which know all data from the start. Null if there are no parameters.
  std::shared_ptr<sym::Scope> backward_scope;
};

}  // namespace fusee::autograd
