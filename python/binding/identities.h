// Which tensors must not be swapped for proxies, as the function may look at their identity.
#pragma once

#include <queue>
#include <unordered_set>

#include "state/snapshot.h"

namespace fusee::binding {

/// Whether the item at `position` of such a container is found by its hash.
inline bool is_key(state::Items items, size_t position) {
  return items == state::Items::Set || (state::is_mapping(items) && position % 2 == 0);
}

/// Finds the keys of the arguments' dicts, the members of their sets, and whatever the state holds. The snapshot cannot
/// tell the last before the call, so this follows every reference that the garbage collector would, short of modules,
/// classes and globals.
class IdentitySearch {
 public:
  explicit IdentitySearch(const state::Snapshot& snapshot);

  bool found(PyObject* object) const { return seen_.contains(object); }

 private:
  void add(PyObject* object);
  void expand(PyObject* object);

  std::unordered_set<PyObject*> seen_;
  std::queue<PyObject*> pending_;
};

/// Whether a dict or a set that the snapshot has so far holds the record as a key.
bool is_known_as_key(const state::Snapshot& snapshot, state::RecordId id);

}  // namespace fusee::binding
