// What a wrapper tensor holds besides its parts. `__tensor_flatten__` works out its context from these, so a wrapper
// with the same ones has the same context, and a call need not run that method to find out.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "state/pattern.h"

namespace fusee::subclasses {

/// Needs the GIL throughout.
class Attributes {
 public:
  /// `parts` are the inner tensors. Throws fusee::Error if the wrapper holds any other.
  Attributes(PyObject* wrapper, std::span<const py::object> parts);

  bool fit(PyObject* wrapper) const;
  /// Gives a new wrapper those that its constructor did not, such as the mark of a parameter.
  void complete(PyObject* wrapper) const;

 private:
  enum class Test : uint8_t {
    None,       ///< It is a part.
    Equality,   ///< Its class has `__eq__` and `__hash__`, and so promises that it does not change.
    Structure,  ///< By `pattern_`.
  };

  struct Attribute {
    state::Slot slot;
    Test test = Test::None;
    PyObject* value = nullptr;
  };

  py::list kept_;
  std::vector<Attribute> attributes_;
  Py_ssize_t count_;
  std::optional<state::Pattern> pattern_;
};

/// `object` with numbers for the symbols in its containers. The values of all the symbols in it are guarded.
py::object without_symbols(py::handle object);

}  // namespace fusee::subclasses
