// Which values are kept in memory, and where. Every other value is computed anew wherever it is read.
#pragma once

#include <vector>

#include "schedule/schedule.h"

namespace fusee::schedule {

class Storage {
 public:
  /// Needs a graph from `write_in_place`, which must outlive it. At first no value is stored.
  explicit Storage(const graph::Graph& graph);

  const graph::Graph& graph() const { return *graph_; }
  bool is_stored(graph::ValueId value) const { return stored_[value]; }
  void store(graph::ValueId value) { stored_[value] = true; }
  /// An Update or a Scatter lives in the buffer of its base.
  graph::ValueId buffer(graph::ValueId value) const { return buffers_[value]; }

  /// Needs `value` to be stored, or to be a view of what is.
  Place place(graph::ValueId value) const;

 private:
  const graph::Graph* graph_;
  std::vector<bool> stored_;
  std::vector<graph::ValueId> buffers_;
};

}  // namespace fusee::schedule
