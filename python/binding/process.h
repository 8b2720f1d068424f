// Ctrl-C, forks and the interpreter's exit.
#pragma once

#include <csignal>
#include <optional>

namespace fusee::binding {

/// Tells the core that it is embedded in Python, and has a fork and the exit wait for other threads' work. Once only.
void join_interpreter();

/// While it lives, Ctrl-C waits. For Python code that must not be left half done. Needs the GIL, and does not nest.
class HeldInterrupt {
 public:
  HeldInterrupt();
  ~HeldInterrupt();
  HeldInterrupt(const HeldInterrupt&) = delete;
  HeldInterrupt& operator=(const HeldInterrupt&) = delete;

 private:
  /// Empty on threads that handle no signals.
  std::optional<struct sigaction> before_;
};

}  // namespace fusee::binding
