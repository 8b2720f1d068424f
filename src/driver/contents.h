// Which nodes of a scheduled graph each kernel computes, and the name that profilers and `explain` know it by.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "schedule/schedule.h"

namespace fusee::driver {

/// One step, or kernels that are launched together.
using Steps = std::span<const schedule::Step>;
using Nodes = std::vector<const graph::Node*>;

/// All of the schedule's steps, in order.
std::vector<Steps> launches_of(const schedule::Schedule& schedule);

class Contents {
 public:
  /// The schedule must outlive this.
  explicit Contents(const schedule::Schedule& schedule);

  /// In the graph's order, with those that are inlined. For a call: its node, and the views that it is given.
  Nodes nodes_of(Steps launch) const;

 private:
  const graph::Graph* graph_;
  std::vector<bool> is_stored_;
};

/// Without the views and the numbers, which cost nothing where they are read, unless there is nothing else.
Nodes workers_among(const Nodes& nodes);

/// As "fusee::mul_add_tanh".
std::string kernel_name(const Nodes& nodes);

}  // namespace fusee::driver
