// fusee's exception and warning, and the way that C++ exceptions reach Python.
#pragma once

#include <fusee/error.h>
#include <torch/csrc/Exceptions.h>

#include "state/cpython.h"

namespace fusee::binding {

py::handle error_class();
py::handle eager_warning_class();

/// Runs the body of a function that Python calls. Exceptions and warnings are raised as torch raises its own.
template <typename Body>
PyObject* translate_errors(Body body) {
  HANDLE_TH_ERRORS
  try {
    return body().release().ptr();
  } catch (const Error& error) {
    py::set_error(error_class(), error.what());
    throw py::error_already_set();
  } catch (const py::builtin_exception& error) {
    error.set_error();
    throw py::error_already_set();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
    throw py::error_already_set();
  }
  END_HANDLE_TH_ERRORS
}

/// Throws it in the one form that autograd's engine hands to Python unchanged.
[[noreturn]] void raise_through_engine(const Error& error);

/// Throws `failure` again if it is one that `except Exception` would not catch, such as KeyboardInterrupt.
void pass_on_interrupt(const std::exception_ptr& failure);

}  // namespace fusee::binding
