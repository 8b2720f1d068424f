// Reads and writes the parts of an object as its type in C does, whatever its class overrides.
//
// The pointers that are read are borrowed from the object. An absent part is null.
#pragma once

#include <c10/util/SmallVector.h>

#include <span>

#include "state/cpython.h"

namespace fusee::state {

/// How a container holds its items. Those of a dict are its keys and its values in turn.
enum class Items : uint8_t { None, Tuple, List, Dict, OrderedDict, Set, Deque };

enum class Place : uint8_t {
  Item,       ///< The item at `position`. Items are read and written all at once.
  Attribute,  ///< `name` in the owner's `__dict__`, or in the owner itself if that is a namespace.
  Member,     ///< The pointer `position` bytes into the owner.
};

struct Slot {
  Place place = Place::Item;
  Py_ssize_t position = 0;
  PyObject* name = nullptr;

  bool operator==(const Slot&) const = default;
};

using Objects = c10::SmallVector<PyObject*, 16>;

inline bool is_mapping(Items items) { return items == Items::Dict || items == Items::OrderedDict; }
bool is_struct_sequence(PyTypeObject* type);

Py_ssize_t count_items(PyObject* container, Items items);
/// Valid until the container or `scratch` changes.
std::span<PyObject* const> read_items(PyObject* container, Items items, Objects& scratch);
/// Replaces all the items of a container that is not a tuple. The caller keeps `values` alive.
void write_items(PyObject* container, Items items, std::span<PyObject* const> values);
/// One item of a sequence, or one value of a dict. Null if it has none there.
PyObject* read_item(PyObject* container, Items items, Py_ssize_t position);
/// Replaces an item that `read_item` gives, even in a tuple.
void write_item(PyObject* container, Items items, Py_ssize_t position, PyObject* value);

/// The dict that `Place::Attribute` speaks of, or null.
PyObject* attributes_of(PyObject* owner);
inline PyObject** member_of(PyObject* owner, const Slot& slot) {
  return reinterpret_cast<PyObject**>(reinterpret_cast<char*>(owner) + slot.position);
}
PyObject* read_slot(PyObject* owner, const Slot& slot);
/// A null value deletes.
void write_slot(PyObject* owner, const Slot& slot, PyObject* value);

/// A tuple, namedtuple, torch.Size or struct sequence with these items.
py::object make_tuple(PyTypeObject* type, std::span<PyObject* const> values);

}  // namespace fusee::state
