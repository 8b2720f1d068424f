// What to call each part of a pattern: an expression that reaches it, as "self.layers[0].weight" or "batch['ids']".
#pragma once

#include <string>
#include <vector>

#include "state/pattern.h"

namespace fusee::explain {

struct Path {
  std::string text;
  /// The last variable or attribute in it, by which code would read it. May be empty.
  std::string word = {};
  bool is_argument = false;
};

/// It reads only the pattern, which must outlive it, and so serves long after the objects have changed.
class Paths {
 public:
  /// `arguments` are the names of the pattern's. `source` is "self" unless it is a function.
  Paths(const state::Pattern& pattern, std::vector<std::string> arguments, PyObject* source);

  const Path& of(state::NodeId node) const { return paths_[node]; }
  /// `owner` is kLeaf for an argument.
  Path of(state::NodeId owner, const state::Slot& slot) const;

 private:
  Path of_item(state::NodeId owner, Py_ssize_t position) const;
  void note_closure(const state::Pattern::Node& function);

  const state::Pattern& pattern_;
  std::vector<std::string> arguments_;
  std::vector<Path> paths_;
  /// For a function's closure, the names of its cells.
  std::vector<py::object> cell_names_;
};

/// A plain value's `repr`, cut short, and "a list" for anything else. It runs none of the user's code.
std::string show(PyObject* object);
/// As "a list".
std::string show(PyTypeObject* type);

/// What the member at `offset` of a function held. Null if `node` is no function, or that was not followed.
const state::Pattern::Edge* function_member(const state::Pattern::Node& node, size_t offset);

}  // namespace fusee::explain
