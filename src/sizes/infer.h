// The sizes, strides and offsets of what an operator gave, in terms of parameters.
//
// The operator has already run, so its checks held for the examples. What is inferred here holds for every call that
// passes the guards added here: at those, eager raises no error about sizes (unless an operand or a result is empty:
// such a call is left to ATen), and gives these sizes. Strides are eager's too, but for dimensions of size one.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "sym/scope.h"

namespace fusee::sizes {

/// A tensor that the call wrote or returned.
struct Outcome {
  /// As it is now: constants.
  graph::Placed real;
  /// The position of the operand that it is, or whose storage it shares; -1 for fresh memory.
  int operand = -1;
  /// Whether it is that operand itself, and has been written or given another geometry.
  bool is_written = false;
};

struct Call {
  const c10::OperatorHandle& op;
  std::span<const graph::Argument> arguments;
  /// The tensors that the arguments take, as they were before the call. Gaps are empty.
  std::span<const std::optional<graph::Placed>> operands;
  /// The tensors of the written arguments, then every tensor returned, lists flattened. Undefined ones are empty.
  std::span<const std::optional<Outcome>> outcomes;
};

struct Inference {
  /// One per outcome. At the examples it is the real one, in every size, in the offset, and in the stride of every
  /// dimension that has more than one element. A constant size of one has its real stride, where that can be said.
  /// The strides and the offset of a tensor that is empty at the examples are those for other sizes.
  std::vector<std::optional<graph::Placed>> placed;
  /// Sizes that depend on data. `index` counts the outcomes.
  std::vector<graph::Binding> bindings;
  /// See `graph::Call::has_guessed_sizes`.
  bool is_guess = false;
};

/// Whether the sizes of the results depend on the values of the operands, so that even a call with constant sizes
/// needs inference.
bool depends_on_data(const Call& call);

/// Never fails: where nothing better is known, it pins the operands and the arguments, and gives the real geometry.
Inference infer(sym::Scope& scope, const Call& call);

}  // namespace fusee::sizes
