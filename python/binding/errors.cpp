#include "binding/errors.h"

namespace fusee::binding {
namespace {

py::handle new_class(const char* name, const char* doc, PyObject* base) {
  return state::checked(PyErr_NewExceptionWithDoc(name, doc, base, nullptr)).release();
}

}  // namespace

py::handle error_class() {
  static const py::handle kClass = new_class(
      "fusee.Error", "What fusee raises itself. An error in the compiled function is raised as eager raises it.",
      PyExc_RuntimeError);
  return kClass;
}

py::handle eager_warning_class() {
  static const py::handle kClass =
      new_class("fusee.EagerWarning", "A compiled function runs eagerly. The message says why.", PyExc_UserWarning);
  return kClass;
}

void raise_through_engine(const Error& error) {
  const py::gil_scoped_acquire acquire;
  py::set_error(error_class(), error.what());
  python_error raised;
  raised.persist();
  throw std::move(raised);
}

void pass_on_interrupt(const std::exception_ptr& failure) {
  translate_errors([&]() -> py::object { std::rethrow_exception(failure); });
  if (!PyErr_ExceptionMatches(PyExc_Exception)) throw py::error_already_set();
  PyErr_Clear();
}

}  // namespace fusee::binding
