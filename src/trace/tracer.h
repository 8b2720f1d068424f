// Runs a function and records what reaches the dispatcher.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sym/number.h"

namespace fusee::tracing {

class Changes;
class Symbols;
struct Trace;

/// Where an entrance found a tensor or a number.
struct Origin {
  /// Names the place. It is the same in every trace of the function, whatever the place holds.
  uint64_t key = 0;
  /// Closed over rather than passed. It becomes symbolic only once it is seen to change.
  bool is_state = false;
  /// Set if the entrance knows what varies: a flag for each dimension of a tensor, or one for a number.
  std::optional<std::vector<bool>> varies;
};

/// What a function can change past the dispatcher before its first operator on it.
struct Watched {
  /// Besides the default one.
  std::vector<at::Generator> generators;
  /// Closed-over ones, whose `.grad` or `requires_grad` it may assign.
  std::vector<c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>> tensors;

  bool empty() const { return generators.empty() && tensors.empty(); }
};

/// An entrance declares the arguments, runs the function, then declares the state and the results.
class Tracer {
 public:
  struct Settings {
    /// What earlier traces of the function came upon.
    Watched watched;
    /// Told by `run` of a refusal that is known before the function starts. It may throw.
    std::function<void(const std::string& reason)> on_early_refusal;
    /// What earlier traces of the function met, which this one adds to. If null, everything is constant.
    Changes* changes = nullptr;
    /// See `Options::dynamic`.
    std::optional<bool> dynamic;
    /// Whether other threads have called the function since the trace began.
    std::function<bool()> has_other_calls = [] { return false; };
  };

  Tracer();
  explicit Tracer(Settings settings);
  ~Tracer();

  /// Whether this thread is inside `run`, where a compiled function just runs its source.
  static bool is_active();
  /// Whether it is in the function's own code there, and not in the kernel of a recorded operator.
  static bool is_recording();
  /// Refuses the trace that this thread is running, if any.
  static void refuse_current(std::string reason);

  /// Declares the next argument, and gives the tensor to pass in its place: a proxy, or the tensor itself if
  /// `keep_identity` is set or autograd has no use for a proxy. One tensor declared twice gives one proxy.
  /// Only a proxy can have symbolic sizes. May be called inside `run`.
  at::Tensor argument(const at::Tensor& tensor, const Origin& origin, bool keep_identity = false);
  /// Whether an earlier trace met other sizes there. If so, closed-over `tensor` should be declared as an argument.
  bool has_changed(const at::Tensor& tensor, const Origin& origin);
  /// What the function should get for a constant int or float. If that is a constant, the entrance must guard it. If
  /// not, it has been declared as the next number, which the entrance passes on each call. May be called inside `run`.
  sym::Number number(const sym::Number& value, const Origin& origin);
  const std::shared_ptr<Symbols>& symbols() const;
  /// Records while `function` runs. `locate` gives the user's current line, as "train.py:41".
  void run(c10::function_ref<void()> function, std::function<std::string()> locate = {});
  /// Inside `run`: the function can now reach this closed-over tensor, and has not yet. What it does to the tensor's
  /// `.grad` and `requires_grad` from here on is done again by each call.
  void notice(const at::Tensor& tensor);

  /// Inside `run`, once the function has returned: these will be declared as results. A wrapper's form is best found
  /// while its sizes and those of its parts are still symbols.
  void foresee(std::span<const at::Tensor> results);

  /// Then: whether it has given a result or an input a history.
  bool needs_gradient(std::span<const at::Tensor> results) const;

  /// Then this records the backward pass. `results` are those that the entrance will declare. It runs the backward
  /// methods of custom Functions and the hooks on intermediates, and leaves no other mark. The entrance must have let
  /// go of its locks. Whatever is thrown in there refuses the trace, and is given back.
  std::exception_ptr differentiate(std::span<const at::Tensor> results);

  /// Declares a closed-over tensor that the entrance will pass on each call. Those that the function used and that
  /// nobody declares are held by reference.
  void state(const at::Tensor& tensor);
  /// Inside `run`: the function cannot have asked whether a tensor has a `.grad`, other than by running a backward
  /// pass.
  void ignore_gradients();

  /// The graph of the results holds this tensor through the entrance's own objects, so it is no escape.
  void count_as_saved(const at::Tensor& tensor);

  /// An argument stands for a closed-over tensor, as the parameters of a graph from Dynamo do.
  void count_as_state(const at::Tensor& argument);
  /// The entrance cannot see what the function closes over, and declares no state. In return, when it is done it holds
  /// no tensor but one handle per declared result, so that references can be counted.
  void hide_state();
  /// Declares the next result, and gives the tensor to hand to the caller: the original, for an argument's proxy.
  at::Tensor result(const at::Tensor& tensor);
  /// Declares the next number among the results.
  void result(const sym::Number& number);

  /// The trace cannot be trusted; the function runs on. `reason` completes "step() runs eagerly: ", in whole
  /// sentences that say where, what and what to do. The first reason is kept.
  void refuse(std::string reason);
  /// Likewise, but a later call may trace again. `deed` is such a reason without its subject, "it".
  void refuse_for_now(std::string_view deed);
  bool is_refused() const;
  /// Whether running the function again might not be as running it once: it has written to a tensor that it did not
  /// make, drawn random numbers or called unknown code, or the trace is refused.
  bool has_effects() const;
  /// Whether anything holds a traced tensor that was not declared as a result. If that is still so when the entrance
  /// returns, the trace is refused: the function stored it where no later call would.
  bool has_escapes() const;

  /// See `Settings::has_other_calls`.
  bool has_other_calls() const;
  /// The entrance can tell whether other threads have run the user's code at all since the trace began.
  void watch_other_threads(std::function<bool()> have_run);

  /// Once the entrance has returned.
  Trace finish() &&;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusee::tracing
