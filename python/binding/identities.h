// Who else holds a tensor. One whose identity the function may look at must not be swapped for a proxy.
#pragma once

#include <queue>
#include <unordered_set>

#include "state/snapshot.h"

namespace fusee::binding {

/// Whether the item at `position` of such a container is found by its hash.
inline bool is_key(state::Items items, size_t position) {
  return items == state::Items::Set || (state::is_mapping(items) && position % 2 == 0);
}

/// Follows every reference that the garbage collector would, short of modules, classes and globals.
class Reachable {
 public:
  /// Goes no further at the objects of `known`, if that is not null.
  explicit Reachable(std::span<PyObject* const> roots, const state::Snapshot* known = nullptr);

  const std::unordered_set<PyObject*>& objects() const { return seen_; }

 private:
  void add(PyObject* object);
  void expand(PyObject* object);

  const state::Snapshot* known_;
  std::unordered_set<PyObject*> seen_;
  std::queue<PyObject*> pending_;
};

/// The keys of the arguments' dicts, the members of their sets, and whatever the state holds. The snapshot cannot tell
/// the last before the call.
Reachable find_identities(const state::Snapshot& snapshot);

/// Whether a dict or a set that the snapshot has so far holds the record as a key.
bool is_known_as_key(const state::Snapshot& snapshot, state::RecordId id);

}  // namespace fusee::binding
