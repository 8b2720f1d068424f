// Whose code a module is, which decides how closely it is watched.
#pragma once

#include "state/cpython.h"

namespace fusee::state {

enum class Origin : uint8_t {
  Silent,     ///< Importing, logging and warning: nothing that it or its callees do is part of the function.
  Machinery,  ///< The rest of the standard library, fusee and parts of torch: globals and classes are not watched.
  Torch,
  Installed,  ///< Any other package under site-packages.
  User,
};

/// The origin of the module that has these globals.
Origin origin_of_globals(PyObject* globals);
Origin origin_of_class(PyTypeObject* type);

/// Whether `frame`, which may be null, runs code that torch.fx generated.
bool is_from_fx(PyFrameObject* frame);

inline bool is_watched(Origin origin) { return origin >= Origin::Torch; }
inline bool is_package(Origin origin) { return origin == Origin::Torch || origin == Origin::Installed; }

/// The `__module__` of a class that a class statement made. Empty for other types.
std::string_view module_of_class(PyTypeObject* type);
/// Whether the dotted name `module` is `package` or lies in it.
bool is_within(std::string_view module, std::string_view package);

}  // namespace fusee::state
