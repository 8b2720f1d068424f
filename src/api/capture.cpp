#include "api/capture.h"

#include <fusee/error.h>

namespace fusee::api {

Capture capture(Invocation& call, tracing::Tracer::Settings settings) {
  tracing::Tracer tracer(std::move(settings));
  Capture result;
  result.signature = call.trace(tracer);
  result.trace = std::move(tracer).finish();
  if (std::optional<tracing::Recording> recording = std::exchange(result.trace.recording, std::nullopt)) {
    try {
      result.joint = passes::functionalise(*recording);
    } catch (const Error& error) {
      if (result.trace.refusal.empty()) result.trace.refusal = error.what();
    }
    if (std::optional<tracing::Tape> tape = std::exchange(result.trace.tape, std::nullopt)) {
      result.replay = std::make_unique<autograd::Replay>(*recording, std::move(*tape));
    }
  }
  return result;
}

}  // namespace fusee::api
