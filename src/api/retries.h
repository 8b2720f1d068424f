// Which faults of a trace may be gone by the next call. Such a trace is dropped, and that call traces again.
#pragma once

#include <mutex>

#include "api/capture.h"

namespace fusee::api {

/// Those of one function. Safe for many threads at once.
class Retries {
 public:
  /// Whether the trace has such a fault, and the function has not had too many.
  bool grant(const Capture& captured);
  /// Counts one more fault. False once there have been too many.
  bool spend();
  /// What traces have come upon too late, for later ones to watch.
  tracing::Watched watched() const;

 private:
  std::atomic<int> spent_ = 0;
  /// Guards what follows. It is never held while the entrance runs, which may have a lock of its own.
  mutable std::mutex mutex_;
  tracing::Watched watched_;
  bool last_trace_escaped_ = false;
};

}  // namespace fusee::api
