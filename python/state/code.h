// The names in a code object: all that it can reach without computing a name.
#pragma once

#include <vector>

#include "state/cpython.h"

namespace fusee::state {

/// Strings borrowed from the code object. Code nested in it has its own.
struct CodeNames {
  explicit CodeNames(PyObject* code);

  bool uses_global(std::string_view name) const;
  bool uses_attribute(std::string_view name) const;

  std::vector<PyObject*> globals;
  std::vector<PyObject*> attributes;
  std::vector<PyObject*> imports;
  /// The globals and attributes that it assigns or deletes.
  std::vector<PyObject*> stored;
  /// Its string constants, those in constant tuples and sets too.
  std::vector<PyObject*> strings;
  /// Whether it has a class pattern, which reads the attributes that the class's `__match_args__` names.
  bool matches_class = false;
};

}  // namespace fusee::state
