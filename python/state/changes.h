// What a call wrote: the difference between a snapshot and the objects as they are now.
#pragma once

#include <vector>

#include "state/snapshot.h"

namespace fusee::state {

struct Change {
  RecordId record = kLeaf;
  bool in_items = false;
  /// Their names are borrowed from the object or from the snapshot.
  std::vector<Slot> slots;
};

/// Packages fill their caches on first use. Such a change is not listed: the snapshot is brought up to date with it, as
/// the next call will find the cache filled, and do what this one did.
std::vector<Change> find_changes(Snapshot& snapshot);

/// Puts back what the function found. The items of an oversized container cannot be.
void undo(const Snapshot& snapshot, const Change& change);

}  // namespace fusee::state
