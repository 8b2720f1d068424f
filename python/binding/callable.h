// What the two callable types share: Python enters them by vectorcall, and the garbage collector sees through them.
#pragma once

#include <structmember.h>

#include <memory>

#include "binding/call.h"
#include "binding/errors.h"

namespace fusee::binding {

/// A Python object around a `Body`, which has a `Callee callee`, and answers with `py::object call(const Arguments&)`.
template <typename Body>
struct Callable {
  PyObject head;
  vectorcallfunc entry;
  Body* body;  ///< Owned. Null until the object is made, and once the garbage collector has cleared it.

  static Body& body_of(PyObject* self) {
    Body* body = from(self)->body;
    if (!body) throw Error("fusee: this function has been garbage collected.");
    return *body;
  }

  static py::object make(PyTypeObject* type, std::unique_ptr<Body> body) {
    // Python 3.12 does this itself for a subclass that has no `__call__` of its own.
    if (type->tp_call == PyVectorcall_Call) type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    py::object self = state::checked(type->tp_alloc(type, 0));
    from(self.ptr())->entry = call;
    from(self.ptr())->body = body.release();
    return self;
  }

  /// A base class for one written in Python. `slots` are what is particular to it.
  static py::object make_type(const char* name, std::vector<PyType_Slot> slots) {
    static PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Callable, entry), READONLY, nullptr},
                                    {}};
    slots.insert(slots.end(), {{Py_tp_members, members},
                               {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                               {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                               {Py_tp_clear, reinterpret_cast<void*>(clear)},
                               {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                               {}});
    constexpr auto kFlags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                            Py_TPFLAGS_IMMUTABLETYPE;
    PyType_Spec spec{name, sizeof(Callable), 0, kFlags, slots.data()};
    return state::checked(PyType_FromSpec(&spec));
  }

 private:
  static Callable* from(PyObject* self) { return reinterpret_cast<Callable*>(self); }

  static PyObject* call(PyObject* self, PyObject* const* values, size_t flags, PyObject* keywords) {
    return translate_errors([&] { return body_of(self).call({values, PyVectorcall_NARGS(flags), keywords}); });
  }

  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (const Body* body = from(self)->body) {
      Py_VISIT(body->callee.source.ptr());
      Py_VISIT(body->callee.kept.ptr());
    }
    return 0;
  }

  static int clear(PyObject* self) {
    delete std::exchange(from(self)->body, nullptr);
    return 0;
  }

  static void deallocate(PyObject* self) {
    PyTypeObject* type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    clear(self);
    type->tp_free(self);
    Py_DECREF(type);
  }
};

/// `fusee._core.Function`: see _core.pyi.
py::object make_function_type();
/// `fusee._core.Graph`: see _core.pyi.
py::object make_graph_type();

}  // namespace fusee::binding
