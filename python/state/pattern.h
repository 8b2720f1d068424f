// A snapshot turned into a test: do a later call's arguments and state have the same types, values and sharing?
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/tensors.h"
#include "state/snapshot.h"
#include "state/witness.h"

namespace fusee::state {

using NodeId = int32_t;

/// Keeps objects alive on behalf of those who point to them, in a list that the garbage collector can see.
class Keeper {
 public:
  explicit Keeper(py::list list) : list_(std::move(list)) {}

  PyObject* keep(py::handle object) {
    if (object) list_.append(object);
    return object.ptr();
  }

 private:
  py::list list_;
};

/// A value of which some numbers may change. See number.h for stencils.
struct Varying {
  Site site;
  py::object stencil;
};

/// The objects that stand in one call where the snapshot's stood. They are borrowed: use them before any Python runs.
class Match {
 public:
  PyObject* operator[](NodeId node) const { return node < std::ssize(near_) ? near_[node] : far_[node]; }

 private:
  friend class Pattern;

  Objects near_;
  PyObject* const* far_ = nullptr;
};

/// The arguments are walked on each call. The state is walked once. From then on its witness is checked, and
/// only the objects that were written to are walked again, such as a script's globals or an optimiser's settings.
class Pattern {
 public:
  Pattern(const Snapshot& snapshot, std::span<const Varying> varying, Keeper& keeper);

  /// kLeaf if the record is known by its identity alone.
  NodeId node_of(RecordId record) const { return node_of_[record]; }
  /// Needs the GIL, which also guards what the pattern remembers. Appends the numbers that may change, in order.
  bool match(std::span<PyObject* const> arguments, Match& match, runtime::Words& numbers) const;

  /// Puts it, and how a call differs from it, into words: see report/portrait.h.
  class Portrait;

  struct Edge {
    Slot slot;
    NodeId node = kLeaf;
    /// What a leaf must be interchangeable with.
    PyObject* leaf = nullptr;
    /// Whether a Reading checks it instead.
    bool varies = false;
  };

  /// Where each call finds a value that varies.
  struct Reading {
    NodeId owner = kLeaf;  ///< kLeaf for an argument itself.
    Slot slot;
    PyObject* stencil = nullptr;
  };

  /// Enough of a `__dict__` to tell that it has gained no attribute that matters.
  struct Attributes {
    bool is_open = false;
    Reach reach = Reach::Instance;
    Py_ssize_t count = 0;
    Py_ssize_t covered = 0;
    PyObject* last_key = nullptr;
    /// The version at which the dict's names and leaves were last found in order.
    mutable uint64_t verified = 0;
  };

  struct Node {
    PyObject* root = nullptr;
    PyTypeObject* type = nullptr;
    bool is_namespace = false;
    Items items = Items::None;
    Py_ssize_t item_count = 0;
    std::vector<Edge> item_edges;
    std::vector<Edge> slot_edges;
    Attributes attributes;
    /// The far nodes that only it points to, and only once. A write here may put other objects in their places.
    std::vector<NodeId> dependants = {};
  };

  const std::vector<Edge>& arguments() const { return arguments_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Reading>& readings() const { return readings_; }
  /// The object of each node, if the state matches now. `first_arguments` count as state, as a method's `self` does.
  /// Nodes that only the others reach are null. The objects are borrowed, and the numbers that vary are not looked at.
  std::optional<std::vector<PyObject*>> match_state(std::span<PyObject* const> first_arguments) const;

 private:
  /// The outcome of one walk of the state.
  struct Verdict {
    bool matches = false;
    std::vector<PyObject*> objects;
    std::vector<PyObject*> sorted;
    /// It has a section for each node of the state.
    Witness witness;
  };

  class Builder;
  class Walk;

  bool match_objects(std::span<PyObject* const> arguments, Match& match) const;
  PyObject* read(const Reading& reading, std::span<PyObject* const> arguments, const Match& match) const;
  const Verdict& judge_state(const Objects& near) const;
  bool still_stands(Verdict& verdict) const;
  bool mend(Verdict& verdict, NodeId id, Objects& newcomers) const;
  void walk_state(const Objects& near, Verdict& verdict) const;

  std::vector<Edge> arguments_;
  /// Parents come before their children. First are the nodes that only the arguments reach, then the anchors: the
  /// nodes of the state that the arguments point to. Those two kinds are near, and the rest of the state is far.
  std::vector<Node> nodes_;
  NodeId first_anchor_ = 0;
  NodeId first_far_ = 0;
  std::vector<Reading> readings_;
  std::vector<NodeId> node_of_;
  std::shared_ptr<const Names> names_;
  /// One for each set of anchors, as each instance calls a compiled method with its own `self`.
  mutable std::vector<Verdict> verdicts_;
};

}  // namespace fusee::state
