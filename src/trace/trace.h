// What a tracer hands over.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "runtime/boundary.h"
#include "trace/gradients/backward.h"
#include "trace/gradients/tape.h"
#include "trace/recording.h"
#include "trace/tracer.h"

namespace fusee::tracing {

struct Trace {
  /// Why it may not answer other calls; empty if it may.
  std::string refusal;
  /// Whether the cause may be gone by the next trace: other threads, or a lack of memory.
  bool refusal_may_pass = false;
  /// If not empty, the only fault is that these were not watched from the start. A second trace can do that.
  Watched unwatched;
  /// Whether the refusal is for a tensor that the function stored. It may have filled a cache, and not do so again.
  bool has_escapes = false;
  /// Tells calls like this one by their modes and declared tensors alone.
  runtime::Guards likeness;

  /// Absent if the function did something that cannot be written down.
  std::optional<Recording> recording;
  /// That of the recording.
  runtime::Boundary boundary;
  /// The positions of the closed-over tensors among the graph's inputs.
  std::vector<int> state;
  /// The memory, other than its own, that the function was seen to write.
  std::vector<c10::Storage> written;
  /// The examples of the free parameters.
  runtime::Words free;
  /// Set if results need gradients, and the steps alone build the function's autograd graph.
  std::optional<Tape> tape;
  /// Set if results need gradients, and the entrance has had their backward pass recorded.
  std::optional<Backward> backward;
  /// With that, and no tape: set if the traced call's own graph is differentiated with `create_graph`.
  std::shared_ptr<std::atomic<bool>> differentiated_twice;
};

}  // namespace fusee::tracing
