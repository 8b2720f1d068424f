#include "binding/function_type.h"

#include <pybind11/stl.h>

namespace fusee::binding {
namespace {

PyObject* new_function(PyTypeObject* type, PyObject* args, PyObject* kwargs) {
  return translate_errors([&] {
    static const char* names[] = {"source", "name",   "dynamic", "freeze", "strict",
                                  "verify", "varies", "state",   nullptr};
    PyObject* source = nullptr;
    const char* name = nullptr;
    PyObject* dynamic = Py_None;
    PyObject* varies = Py_None;
    PyObject* state_arguments = nullptr;
    int freeze = 0, strict = 0, verify = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "Os|$OpppOO", const_cast<char**>(names), &source, &name, &dynamic,
                                     &freeze, &strict, &verify, &varies, &state_arguments)) {
      throw py::error_already_set();
    }
    const Options options{py::handle(dynamic).cast<std::optional<bool>>(), freeze != 0, strict != 0, verify != 0};
    Callee callee{.source = state::borrowed(source),
                  .is_dynamo_graph = varies != Py_None,
                  .variation = py::handle(varies).cast<std::optional<StandIns::Variation>>(),
                  .is_forgiving = true};
    if (state_arguments) callee.state_arguments = py::handle(state_arguments).cast<std::vector<int>>();
    return FunctionObject::make(type, std::make_unique<FunctionBody>(std::move(callee), name, options));
  });
}

/// It binds to an instance where its source would.
PyObject* bind_to_instance(PyObject* self, PyObject* instance, PyObject* /*owner*/) {
  return translate_errors([&] {
    const bool binds =
        instance && instance != Py_None && PyFunction_Check(FunctionObject::body_of(self).callee.source.ptr());
    return binds ? state::checked(PyMethod_New(self, instance)) : state::borrowed(self);
  });
}

PyObject* get_stats(PyObject* self, void* /*closure*/) {
  return translate_errors([&] { return py::cast(FunctionObject::body_of(self).function.stats()); });
}

}  // namespace

py::object make_function_type() {
  static PyGetSetDef properties[] = {{"stats", get_stats, nullptr, "How the calls so far were answered.", nullptr}, {}};
  return FunctionObject::make_type("fusee._core.Function",
                                   {{Py_tp_new, reinterpret_cast<void*>(new_function)},
                                    {Py_tp_descr_get, reinterpret_cast<void*>(bind_to_instance)},
                                    {Py_tp_getset, properties}});
}

}  // namespace fusee::binding
