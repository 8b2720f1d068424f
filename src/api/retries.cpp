#include "api/retries.h"

namespace fusee::api {
namespace {

constexpr int kMaxRetries = 32;

}  // namespace

bool Retries::grant(const Capture& captured) {
  const tracing::Trace& trace = captured.trace;
  if (trace.refusal_may_pass) return !captured.signature || spend();
  if (trace.has_escapes && captured.signature && !captured.signature->recurs()) return spend();
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(last_trace_escaped_, trace.has_escapes) && trace.has_escapes) return true;
  if (trace.unwatched.empty() || !spend()) return false;
  const auto& [generators, tensors] = trace.unwatched;
  watched_.generators.insert(watched_.generators.end(), generators.begin(), generators.end());
  std::erase_if(watched_.tensors, [](const runtime::WeakTensor& tensor) { return tensor.expired(); });
  watched_.tensors.insert(watched_.tensors.end(), tensors.begin(), tensors.end());
  return true;
}

bool Retries::spend() { return spent_ < kMaxRetries && spent_.fetch_add(1) < kMaxRetries; }

tracing::Watched Retries::watched() const {
  const std::scoped_lock lock(mutex_);
  return watched_;
}

}  // namespace fusee::api
