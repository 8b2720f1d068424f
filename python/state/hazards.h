// What a function can do that no guard covers and no program repeats. Each answer is a reason for Tracer::refuse.
#pragma once

#include <optional>
#include <string>

#include "state/snapshot.h"

namespace fusee::state {

/// Why a trace that calls `builtin`, a function written in C, cannot be trusted. It lacks its subject, the caller.
std::optional<std::string> hazard_of_call(PyObject* builtin);
/// The same for a function written in Python.
std::optional<std::string> hazard_of_code(PyObject* code, PyObject* globals);

/// Sums up what an object holds outside its slots, such as a NumPy generator's state. Null for most objects.
py::object fingerprint_of(const Record& record);

/// Why a trace cannot be trusted, given what it reached and what has become of that.
std::optional<std::string> hazard_in(const Snapshot& snapshot);

/// The name of an object's class, for a message.
std::string class_name(PyObject* object);

}  // namespace fusee::state
