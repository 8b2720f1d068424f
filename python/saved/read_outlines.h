// What a signature asks of the arguments, and of the state that may change, as outlines.
#pragma once

#include <map>

#include "binding/call.h"
#include "store/outline.h"

namespace fusee::saved {

/// Its functions throw fusee::Error with the bare cause.
class PatternOutliner {
 public:
  explicit PatternOutliner(const binding::Signature& signature);

  /// Of what an edge of `owner` leads to. That is kLeaf for an argument. `name` is for messages.
  store::Outline outline(state::NodeId owner, const state::Pattern::Edge& edge, const std::string& name, int depth = 1);

  /// Nothing unless the node is a tensor.
  std::optional<int> input_of(state::NodeId node) const;
  int number_count() const { return number_count_; }
  /// Whether it is a container that has been part of an outline.
  bool has_taken(state::NodeId node) const { return is_taken_[node]; }

 private:
  struct Numbers {
    PyObject* stencil;
    int first;
  };
  using Site = std::tuple<state::NodeId, state::Place, Py_ssize_t, PyObject*>;

  store::Outline outline_node(state::NodeId id, const std::string& name, int depth);

  const state::Pattern& pattern_;
  std::map<state::NodeId, int> inputs_;
  std::map<Site, Numbers> numbers_;
  int number_count_ = 0;
  std::vector<bool> is_taken_;
};

}  // namespace fusee::saved
