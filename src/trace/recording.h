// What a function did, as it did it: writes, views and out= arguments included.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "runtime/geometry.h"

namespace fusee::tracing {

using BufferId = int32_t;
using AliasId = int32_t;
/// An absent tensor.
inline constexpr AliasId kNoAlias = -1;

/// Memory that overlaps no other buffer's, or else is never written. Offsets are those of the real storage.
struct Buffer {
  /// The tensor that it came as: an input, a literal or the result of a step.
  runtime::Geometry first;
  /// The alias that it came as.
  AliasId origin = 0;
  /// Holds every element that an alias reaches: `first`, or else a flat range around it, and then all are constant.
  runtime::Geometry whole;
  /// The input that is `whole`, if any.
  int input = -1;
  /// The values of `first`, if they are known in advance.
  at::Tensor literal;
};

/// A tensor, for as long as its geometry stays the same.
struct Alias {
  BufferId buffer = 0;
  /// In the traced call.
  runtime::Geometry geometry;
  /// In every call.
  graph::Placed placed;
};

/// One call of an operator.
struct Step {
  c10::OperatorHandle op;
  std::shared_ptr<const graph::Source> source;
  std::vector<graph::Argument> arguments;
  /// The tensors that `arguments` take, in order, as they were before the call.
  std::vector<AliasId> operands;
  /// Those of the written arguments, as they were after it: an out= argument may be resized.
  std::vector<AliasId> written;
  /// One per tensor returned, lists flattened: the first alias of a new buffer, or kNoAlias.
  std::vector<AliasId> results;
  /// The aliases of older buffers that it made.
  std::vector<AliasId> views;
  std::vector<c10::IValue> answers;
  /// As in `graph::Call`. The sizes are counted through `written`, then `results`.
  std::vector<graph::Binding> bindings;
  bool has_guessed_sizes = false;
  bool may_draw = false;
  /// An earlier step whose random numbers it draws again, as a checkpoint's second run does. It has that step's values.
  std::optional<size_t> repeats;
  /// False if the views are all that it does.
  bool computes = true;
};

struct Recording {
  /// A backward pass that the tracer has run after the function. It writes to none of the function's buffers.
  struct Pass {
    /// Its first step.
    size_t begin = 0;
    /// The gradients that it takes, each the result of a step that stands for an input. Gaps are kNoAlias.
    std::vector<AliasId> tangents;
    /// Those that it gives, likewise. They are dense, and in buffers of the backward passes.
    std::vector<AliasId> gradients;
  };

  /// Null if it has no parameters.
  std::shared_ptr<sym::Scope> scope;
  std::vector<graph::Type> inputs;
  std::vector<Buffer> buffers;
  std::vector<Alias> aliases;
  std::vector<Step> steps;
  std::vector<Pass> passes;
  /// The buffers, other than inputs, that the results lie in.
  std::vector<BufferId> outputs;
};

}  // namespace fusee::tracing
