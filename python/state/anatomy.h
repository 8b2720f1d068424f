// What kind of thing an object is, and which parts it has. Finding out runs no code of its class.
#pragma once

#include <c10/util/SmallVector.h>

#include <vector>

#include "state/parts.h"

namespace fusee::state {

enum class Role : uint8_t {
  Value,      ///< See value.h.
  Symbol,     ///< What stands for a number during a trace. Its class is of the module kSymbolModule.
  Opaque,     ///< Itself and nothing else, with no parts that matter: a builtin, an enum's member, a logger.
  Unique,     ///< Itself and nothing else, with attributes: a class, or an instance of a type written in C.
  Module,     ///< A Python module: itself and its globals.
  Namespace,  ///< The globals of a module. Only a snapshot can tell them from any other dict.
  // Any object of the same type with the same parts will do in place of these.
  Tensor,
  Data,      ///< A container or a plain instance, which can be built anew.
  Function,  ///< A Python function.
  Wrapper,   ///< A bound method, a partial, a cell, a property and their like.
};

inline constexpr const char* kSymbolModule = "fusee.symbolic";

inline bool is_structural(Role role) { return role >= Role::Tensor; }

struct Anatomy {
  Role role = Role::Opaque;
  Items items = Items::None;
  /// The pointers that it holds in its own memory. Those from `__slots__` have names.
  c10::SmallVector<Slot, 3> members;
};

/// Imports the types that `anatomy_of` and origin.h know. Importing may let go of the GIL, so it must not be left to a
/// first use, where another thread could wait for the same static variable while it holds the GIL.
void load_known_types();

Anatomy anatomy_of(PyObject* object);

/// The first of its bases that no class statement made.
PyTypeObject* native_base(PyTypeObject* type);

/// All its members and attributes.
std::vector<Slot> slots_of(PyObject* object, const Anatomy& anatomy);

bool is_torch_module(PyObject* object);

}  // namespace fusee::state
