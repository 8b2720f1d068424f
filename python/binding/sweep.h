// Replaces objects wherever a call has put them, in the state and in all that it made.
#pragma once

#include <functional>
#include <unordered_set>
#include <vector>

#include "state/changes.h"

namespace fusee::binding {

/// It works in place, even in tuples: one that holds something to replace was made by the call.
class Sweep {
 public:
  /// Gives null for an object that stays.
  using Replace = std::function<py::object(PyObject*)>;

  Sweep(const state::Snapshot& snapshot, Replace replace) : snapshot_(snapshot), replace_(std::move(replace)) {}

  void clean(const state::Change& change);
  py::object cleaned(PyObject* object);

 private:
  /// Also notes an object that stays, if its parts need cleaning.
  py::object replacement_for(PyObject* object);
  void clean_parts(PyObject* object, state::Items items, std::span<const state::Slot> slots);
  void clean_pending();

  const state::Snapshot& snapshot_;
  Replace replace_;
  std::unordered_set<PyObject*> seen_;
  std::vector<py::object> pending_;
};

}  // namespace fusee::binding
