// Python's objects as a traced function has left them, so that a rehearsal of its backward pass can be taken back.
#pragma once

#include <optional>
#include <string>

#include "state/changes.h"
#include "state/contents.h"

namespace fusee::binding {

class Bookmark {
 public:
  /// `changes` are the function's own. `made` are the objects that it made and that outlive it.
  Bookmark(state::Snapshot& snapshot, std::vector<state::Change> changes, std::span<const py::object> made);

  /// If anything has been written since, the class of an object that it was written to.
  std::optional<std::string> find_write() const;
  void go_back() const;

 private:
  bool is_known(const state::Change& change) const;

  state::Snapshot& snapshot_;
  std::vector<state::Change> changes_;
  std::vector<state::Contents> contents_;
};

}  // namespace fusee::binding
