// Puts proxies in the place of the arguments' tensors for the length of a trace.
#pragma once

#include <unordered_map>
#include <vector>

#include "state/snapshot.h"
#include "trace/tracer.h"

namespace fusee::binding {

/// Lists, dicts and instances are changed in place rather than copied, so that the function's own writes to them land
/// where they would in eager. A tuple that holds a proxy is itself a stand-in.
class StandIns {
 public:
  /// Declares the tensors of the arguments, which the snapshot must have.
  StandIns(const state::Snapshot& snapshot, tracing::Tracer& tracer);

  /// The records of the tensors that were declared, in order.
  const std::vector<state::RecordId>& declared() const { return declared_; }
  /// The record of what `object` stands in for, or kLeaf.
  state::RecordId record_of(PyObject* object) const;

  /// Puts the stand-ins in their containers, and gives the arguments to call with.
  state::Objects install();
  /// Puts the originals back, wherever in the arguments the stand-ins are by now.
  void withdraw();

 private:
  PyObject* stand_in_for(PyObject* object);
  void add(state::RecordId record, py::object stand_in);
  template <typename Replace>
  void replace_in_containers(Replace replace);

  const state::Snapshot& snapshot_;
  std::vector<state::RecordId> declared_;
  std::unordered_map<state::RecordId, py::object> stand_ins_;
  std::unordered_map<PyObject*, state::RecordId> records_;
};

}  // namespace fusee::binding
