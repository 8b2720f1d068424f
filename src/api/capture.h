// The front half of the compiler: from one call to a functional graph, or to the reason why there is none.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "api/function.h"
#include "autograd/replay.h"
#include "passes/functionalise.h"
#include "trace/trace.h"

namespace fusee::api {

struct Capture {
  std::unique_ptr<Signature> signature;
  /// Its recording and its tape have been used up.
  tracing::Trace trace;
  /// A refused trace may have one too, to be shown but not run.
  std::optional<passes::Joint> joint;
  /// Set if the trace had a tape.
  std::unique_ptr<autograd::Replay> replay;
};

/// Answers `call` by running it under a tracer. The function's own exceptions pass through.
Capture capture(Invocation& call, tracing::Tracer::Settings settings);

/// Checks `call` against a trace, and gathers the graph's inputs and its free parameters.
inline runtime::Mismatch admit(Invocation& call, const Signature& signature, const runtime::Boundary& boundary,
                               runtime::Tensors& inputs, runtime::Words& words) {
  inputs.clear();
  words.clear();
  if (!call.bind(signature, inputs, words)) return {runtime::Mismatch::Cause::Signature};
  return boundary.enter(inputs, words);
}

inline std::span<const at::Tensor> span_of(const runtime::Tensors& tensors) { return {tensors.data(), tensors.size()}; }

}  // namespace fusee::api
