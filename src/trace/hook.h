// The tracer's place in the dispatcher: below autograd, autocast and `__torch_dispatch__`, above the back ends.
// A trace that may have parameters has a second place, above them all. keys.h says which dispatch keys those take.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/FunctionRef.h>

#include <string>

namespace fusee::tracing {

class Listener {
 public:
  virtual ~Listener() = default;

  /// Must call `run` once, which replaces the arguments at the end of `stack` by the results. Composite operators
  /// come as their parts, and collectives as `restate_collective` puts them. Operators called from here are not heard.
  virtual void on_call(const c10::OperatorHandle& op, torch::jit::Stack& stack, c10::function_ref<void()> run) = 0;
  /// A composite operator reads an operand's values itself, and not through its parts.
  virtual void on_unheard_read(const std::string& /*op*/) {}
  /// A tensor's value is read by `item()`, with the hook switched off.
  virtual void on_hidden_item() {}
  /// The kernel of a custom operator talks to other processes.
  virtual void on_hidden_collective(const std::string& /*op*/) {}
  /// A gradient is cut off in a way that `on_call` does not show: by `detach_()`, or by a call from below autograd.
  virtual void on_unheard_detach() {}
  /// An operator passes unheard, as the hook's key has been switched off.
  virtual void on_key_lost() {}
};

class Overseer {
 public:
  virtual ~Overseer() = default;

  /// Sees each operator before autograd does, composite or not, and those that the kernels of custom operators call.
  /// `run` replaces the arguments at the end of `stack` by the results.
  virtual void on_entry(const c10::OperatorHandle& op, torch::jit::Stack& stack, c10::function_ref<void()> run) = 0;
};

/// Sends this thread's operator calls to a listener while it lives. Hooks do not nest.
class Hook {
 public:
  /// Throws Untraceable if another library has taken the dispatch keys.
  static void claim_keys();

  /// Needs the keys claimed. `overseer` may be null.
  Hook(Listener& listener, Overseer* overseer);
  ~Hook();
  Hook(const Hook&) = delete;
  Hook& operator=(const Hook&) = delete;

  /// While it lives, this thread's operator calls pass unheard.
  class Pause : c10::impl::ExcludeDispatchKeyGuard {
   public:
    Pause();
  };

  /// Goes on listening, after torch has switched the key off for the sake of its fake tensors.
  static void resume();

  /// Until autograd restores this thread's state, operators get examples in the place of a finished trace's symbols.
  static void settle_symbols();

  static bool is_active();
  /// Active, and not inside an operator that the listener is running.
  static bool is_listening();
  /// The outermost of ATen's operators that this thread is in, composite or not. Empty in the user's own code.
  static const std::string& enclosing_operator();

 private:
  c10::impl::IncludeDispatchKeyGuard include_;
  std::vector<at::CallbackHandle> silenced_;
  at::CallbackHandle observer_;
  bool autocast_cached_;
};

}  // namespace fusee::tracing
