// A compiled function and its variants: the policy that every entrance shares.
#pragma once

#include <c10/util/FunctionRef.h>
#include <fusee/options.h>

#include <memory>
#include <string>
#include <vector>

#include "runtime/tensors.h"
#include "trace/tracer.h"

namespace fusee::api {

class CompiledVariant;
class History;

/// What an entrance remembers of a traced call besides its tensors: the structure and the constants of the arguments,
/// the state that was read, and how to rebuild the results.
class Signature {
 public:
  virtual ~Signature() = default;

  /// False if the traced call left a state that it does not fit, as an optimiser's first step does.
  virtual bool recurs() const { return true; }
};

/// How the user would name what a signature has. An entrance that knows no names leaves them out.
struct Labels {
  /// The declared tensors and numbers, in order, as "x" or "self.fc.weight".
  std::vector<std::string> tensors;
  std::vector<std::string> numbers;
  /// The containers that are too large for their items to be guarded.
  std::vector<std::string> unwatched;
};

/// Whoever runs a program.
class Host {
 public:
  virtual ~Host() = default;

  /// Runs a compilation or a long program, during which it may let go of its locks.
  virtual void run_long(c10::function_ref<void()> work) { work(); }
};

/// One call, as an entrance presents it. The entrance keeps the result.
class Invocation : public Host {
 public:
  /// Whether the call has this signature. If so, appends its tensors to `inputs`: the arguments, then the state, each
  /// in the order in which `trace` declared them.
  /// Likewise its symbolic numbers.
  virtual bool bind(const Signature& signature, runtime::Tensors& inputs, runtime::Words& numbers) = 0;
  /// Builds the result from tensors and numbers in the order in which `trace` declared them.
  virtual void deliver(const Signature& signature, runtime::Tensors& results, const runtime::Words& numbers) = 0;
  /// Answers the call by running the function as it is.
  virtual void run_eagerly() = 0;
  /// Answers the call by running the function once under `tracer`. The signature is needed even if the tracer was
  /// refused, so that calls like this one go to eager at once. Without one, a Function drops the trace silently.
  virtual std::unique_ptr<Signature> trace(tracing::Tracer& tracer) = 0;

  /// Tells the user that the function runs eagerly, and why.
  virtual void warn(const std::string& message) = 0;

  // These three are asked only around a trace or an error, for `explain` and for messages.

  /// The user's line that makes the call, as "train.py:41".
  virtual std::string location() { return ""; }
  virtual Labels label(const Signature& /*signature*/) { return {}; }
  /// Why `bind` is false, as "self.training is False, and was True".
  virtual std::string tell_difference(const Signature& /*signature*/) {
    return "a constant, the structure of the arguments or the state that was read has changed";
  }
};

/// Safe to call from many threads at once.
class Function {
 public:
  /// `name` is how messages speak of it.
  Function(std::string name, Options options);
  ~Function();

  /// Answers the call by a variant, by a new trace, or eagerly. The function's own exceptions pass through.
  void operator()(Invocation& call);
  Stats stats() const;

  const std::string& name() const;
  const Options& options() const;
  /// In the order in which they were traced. They live as long as the function.
  std::vector<const CompiledVariant*> variants() const;
  /// Why each of the other traces was refused, to complete "step() runs eagerly: ".
  std::vector<std::string> refusals() const;
  const History& history() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusee::api
