// What a trace whose results need gradients has beside its forward programs, and how a call uses it.
#pragma once

#include <atomic>
#include <deque>
#include <memory>

#include "autograd/backward_pass.h"
#include "autograd/replay.h"
#include "fusee/error.h"
#include "runtime/boundary.h"
#include "trace/gradients/backward.h"

namespace fusee::autograd {

/// Shared by a function and the nodes of its calls, which may outlive it. Safe for many threads at once.
struct Derivative {
  struct Parts {
    /// The function's, for messages.
    std::string name;
    passes::Joint joint;
    tracing::Backward backward;
    /// Null unless the operators alone build the function's graph.
    std::unique_ptr<Replay> replay;
    /// Set by a backward pass with `create_graph` that needs a replay and has none.
    std::shared_ptr<std::atomic<bool>> differentiated_twice;
    Compiler compiler;
  };

  /// Throws fusee::Error.
  Derivative(Parts parts, const runtime::Boundary& boundary);
  Derivative(const Derivative&) = delete;
  Derivative& operator=(const Derivative&) = delete;
  ~Derivative() = default;

  const std::string name;
  const Split split;
  const tracing::Backward backward;
  const std::unique_ptr<Replay> replay;
  const std::shared_ptr<std::atomic<bool>> differentiated_twice;
  const Compiler compiler;
  /// The positions of the inputs that the forward pass writes.
  const std::vector<int> written;
  /// For each saved value that is shared: the input or the result whose version counts the writes to it.
  struct Owner {
    int position = -1;
    bool is_input = false;
  };

  std::vector<Owner> owners;
  std::deque<BackwardPass> passes;
  /// For the shapes of the tangents.
  sym::Calculator calculator;
  /// Whether a backward pass has had to use the replay.
  mutable std::atomic<bool> has_replayed = false;
};

/// How a backward pass raises. Autograd's engine lets only a language's own exceptions keep their class, so a language
/// sets this at start-up.
extern void (*raise_in_backward)(const Error& error);

/// One call. `run` runs the forward program on these operands. If that is done, this goes on as
/// `Boundary::leave` does, and gives the results their history.
runtime::Outcome run_forward(const std::shared_ptr<const Derivative>& derivative, const runtime::Boundary& boundary,
                             const runtime::Tensors& inputs, runtime::Words& words, runtime::Tensors& outputs,
                             c10::function_ref<runtime::Outcome()> run);

}  // namespace fusee::autograd
