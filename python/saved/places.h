// The state of one variant as it is now: the objects that its pattern stands for, and what to call them.
#pragma once

#include <compare>
#include <string>
#include <vector>

#include "state/pattern.h"

namespace fusee::saved {

/// A slot or an item of a live object. It is the same in every variant of a function.
struct Place {
  PyObject* owner = nullptr;
  state::Place kind = {};
  Py_ssize_t position = 0;
  std::string name;

  Place(PyObject* object, const state::Slot& slot)
      : owner(object), kind(slot.place), position(slot.position), name(state::text_of(slot.name)) {}
  auto operator<=>(const Place&) const = default;
};

class Places {
 public:
  /// `objects` are as `Pattern::match_state` gives them.
  Places(const state::Pattern& pattern, const std::vector<PyObject*>& objects, size_t bound_arguments);

  /// Null for a node that only the arguments reach.
  PyObject* object(state::NodeId node) const { return objects_[node].ptr(); }
  /// What is there now. Null if nothing is.
  PyObject* read(state::NodeId owner, const state::Slot& slot) const;

  /// The plainest path to it, as "encoder.0.weight". A module's tensors are named as in its `state_dict`.
  const std::string& name(state::NodeId node) const { return names_[node]; }
  std::string name(state::NodeId owner, const state::Slot& slot) const;

 private:
  void find_names(size_t bound_arguments);
  std::string step_to(state::NodeId owner, const state::Slot& slot) const;

  const state::Pattern& pattern_;
  std::vector<py::object> objects_;
  std::vector<std::string> names_;
  /// For a function's closure, the names of its cells.
  std::vector<py::object> cell_names_;
};

/// Items first.
template <typename Visit>
void for_each_edge(const state::Pattern::Node& node, Visit visit) {
  for (const state::Pattern::Edge& edge : node.item_edges) visit(edge);
  for (const state::Pattern::Edge& edge : node.slot_edges) visit(edge);
}

}  // namespace fusee::saved
