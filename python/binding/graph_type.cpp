#include <pybind11/stl.h>

#include "api/traced.h"
#include "binding/callable.h"
#include "binding/describe.h"

namespace fusee::binding {
namespace {

struct GraphBody {
  GraphBody(py::object source, std::string name, const Arguments& arguments, py::handle observe)
      : callee{std::move(source)} {
    Example example;
    callee.example = &example;
    Call call(callee, arguments);
    traced.emplace(std::move(name), call);
    callee.example = nullptr;
    observe(example.inputs, example.made, call.take_result());
  }

  py::object call(const Arguments& arguments) {
    Call call(callee, arguments);
    (*traced)(call);
    return call.take_result();
  }

  Callee callee;
  std::optional<api::Traced> traced;
};

using GraphObject = Callable<GraphBody>;

PyObject* new_graph(PyTypeObject* type, PyObject* args, PyObject* /*kwargs*/) {
  return translate_errors([&] {
    PyObject* source = nullptr;
    const char* name = nullptr;
    PyObject* positional = nullptr;
    PyObject* named = nullptr;
    PyObject* observe = nullptr;
    if (!PyArg_ParseTuple(args, "OsO!O!O", &source, &name, &PyTuple_Type, &positional, &PyDict_Type, &named,
                          &observe)) {
      throw py::error_already_set();
    }
    const py::tuple keywords(state::borrowed(named));
    const py::object values = py::handle(positional) + py::tuple(py::handle(named).attr("values")());
    const Arguments arguments{PySequence_Fast_ITEMS(values.ptr()), PyTuple_GET_SIZE(positional),
                              keywords.empty() ? nullptr : keywords.ptr()};
    return GraphObject::make(type, std::make_unique<GraphBody>(state::borrowed(source), name, arguments, observe));
  });
}

PyObject* print_graph(PyObject* self) {
  return translate_errors([&] { return py::str(GraphObject::body_of(self).traced->str()); });
}

PyObject* get_ops(PyObject* self, void* /*closure*/) {
  return translate_errors([&] { return py::cast(GraphObject::body_of(self).traced->ops()); });
}

PyObject* describe_trace(PyObject* self, PyObject* /*no_arguments*/) {
  return translate_errors([&] { return describe(*GraphObject::body_of(self).traced); });
}

}  // namespace

py::object make_graph_type() {
  static PyGetSetDef properties[] = {{"ops", get_ops, nullptr, "The operators that ran, in order.", nullptr}, {}};
  static PyMethodDef methods[] = {{"_describe", describe_trace, METH_NOARGS, nullptr}, {}};
  return GraphObject::make_type("fusee._core.Graph", {{Py_tp_new, reinterpret_cast<void*>(new_graph)},
                                                      {Py_tp_str, reinterpret_cast<void*>(print_graph)},
                                                      {Py_tp_getset, properties},
                                                      {Py_tp_methods, methods}});
}

}  // namespace fusee::binding
