// Runs a function and records what reaches the dispatcher.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace fusee::tracing {

struct Trace;

/// An entrance declares the arguments, runs the function, then declares the state and the results.
class Tracer {
 public:
  struct Settings {
    /// Generators, besides the default one, that the function is known to draw from.
    std::vector<at::Generator> generators;
    /// Told by `run` of a refusal that is known before the function starts. It may throw.
    std::function<void(const std::string& reason)> on_early_refusal;
  };

  Tracer();
  explicit Tracer(Settings settings);
  ~Tracer();

  /// Whether this thread is inside `run`, where a compiled function just runs its source.
  static bool is_active();
  /// Whether it is in the function's own code there, and not in the kernel of a recorded operator.
  static bool is_recording();

  /// Declares the next argument, and gives the tensor to pass in its place: a proxy, or the tensor itself if it
  /// requires a gradient or `keep_identity` is set. One tensor declared twice gives one proxy.
  at::Tensor argument(const at::Tensor& tensor, bool keep_identity = false);
  /// Records while `function` runs. `locate` gives the user's current line, as "train.py:41".
  void run(c10::function_ref<void()> function, std::function<std::string()> locate = {});
  /// Declares a closed-over tensor that the entrance will pass on each call. Those that the function used and that
  /// nobody declares are held by reference.
  void state(const at::Tensor& tensor);
  /// The entrance cannot see what the function closes over, and declares no state. In return, when it is done it holds
  /// no tensor but one handle per declared result, so that references can be counted.
  void hide_state();
  /// Declares the next result, and gives the tensor to hand to the caller: the original, for an argument's proxy.
  at::Tensor result(const at::Tensor& tensor);

  /// The trace cannot be trusted; the function runs on. `reason` completes "step() runs eagerly: ", in whole
  /// sentences that say where, what and what to do. The first reason is kept.
  void refuse(std::string reason);
  bool is_refused() const;
  /// Whether anything holds a traced tensor that was not declared as a result. If that is still so when the entrance
  /// returns, the trace is refused: the function stored it where no later call would.
  bool has_escapes() const;

  /// Once the entrance has returned.
  Trace finish() &&;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusee::tracing
