// Teaches Python and PyTorch about symbols for as long as a trace runs.
//
// A patch replaces the C entry point of a function or a type, and no object that code can name. So it holds under any
// name that the function was imported by, and the state watch sees no change. Calls without symbols, and those of
// threads that are not tracing, go on to the original.
#pragma once

#include <functional>
#include <span>

#include "state/cpython.h"

namespace fusee::symbolic {

/// A call of a function written in C.
struct NativeCall {
  py::handle original;
  std::span<PyObject* const> positional;
  PyObject* keywords = nullptr;  ///< A tuple of names, or null. Their values follow `positional`.

  std::span<PyObject* const> all_values() const;
  py::object proceed() const;
  py::object proceed_pinned() const;
};

/// Answers a call that a traced function makes.
using Handler = std::function<py::object(const NativeCall&)>;

/// Has `handler` answer for `function` during traces, unless that has one already or is not written in C.
void intercept(py::handle function, Handler handler);
/// Likewise for a function or a method of PyTorch's, which also gets plain numbers where another thread passes it the
/// symbols that it has found in shared state. `handler` may be empty.
void intercept_operator(py::handle function, Handler handler);

/// Has `replacement` in `slot` during traces, and what was there in `original`.
void intercept_slot(void** slot, void* replacement, void** original);

template <typename Pointer>
void intercept(Pointer& slot, Pointer replacement, Pointer& original) {
  intercept_slot(reinterpret_cast<void**>(&slot), reinterpret_cast<void*>(replacement),
                 reinterpret_cast<void**>(&original));
}

/// Gives the class `type` an attribute during traces.
void lend_attribute(py::handle type, const char* name, py::object value);

/// `math`'s functions, `min`, `max`, `len`, `type`, `float` and `in`.
void intercept_builtins();
/// The making of SymInts, indexing, `torch.tensor`, and the functions that reject symbols.
void intercept_torch();

/// The patches are in place while any of these lives. Needs the GIL.
class Patches {
 public:
  Patches();
  ~Patches();
  Patches(const Patches&) = delete;
  Patches& operator=(const Patches&) = delete;
};

}  // namespace fusee::symbolic
