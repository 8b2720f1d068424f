// Once the interpreter is shutting down, CPython ends a daemon thread that asks for the GIL by unwinding its stack.
// Destructors would then touch Python objects without the GIL, or abort the process. Such a thread sleeps here instead.
#pragma once

#include <c10/util/ScopeExit.h>
#include <cxxabi.h>
#include <unistd.h>

#include "state/cpython.h"

namespace fusee::binding {

[[noreturn]] inline void sleep_through_exit() {
  for (;;) pause();
}

/// Runs `work`, which may ask for the GIL and has nothing of its own to destroy.
template <typename Work>
auto surviving_exit(Work work) {
  try {
    return work();
  } catch (const abi::__forced_unwind&) {
    sleep_through_exit();
  }
}

template <typename Work>
void without_gil(Work work) {
  const auto take_again = c10::make_scope_exit(
      [thread = PyEval_SaveThread()] { surviving_exit([thread] { PyEval_RestoreThread(thread); }); });
  work();
}

}  // namespace fusee::binding
