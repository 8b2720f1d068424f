// Python's `with` statement.
#pragma once

#include "binding/process.h"
#include "state/cpython.h"

namespace fusee::binding {

/// For a context manager that has no interest in exceptions. Unlike Python's own, it is safe from Ctrl-C.
class With {
 public:
  explicit With(py::object manager) : manager_(std::move(manager)) {
    const HeldInterrupt held;
    manager_.attr("__enter__")();
  }
  ~With() {
    const py::error_scope pending;
    const HeldInterrupt held;
    try {
      manager_.attr("__exit__")(py::none(), py::none(), py::none());
    } catch (py::error_already_set& error) {
      error.discard_as_unraisable("leaving a context after a trace");
    }
  }
  With(const With&) = delete;
  With& operator=(const With&) = delete;

 private:
  py::object manager_;
};

}  // namespace fusee::binding
