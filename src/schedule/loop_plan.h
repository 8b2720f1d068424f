// Decides the loops of a group's kernel: their order, which are merged, unrolled, vectorised and threaded, and which
// stages run in one inner loop.
#pragma once

#include "schedule/group.h"

namespace fusee::schedule {

struct PlannedLoop {
  /// The stages' loops that it runs through, outermost first. More than one only for the threaded loop.
  std::vector<int> axes;
  loops::Loop loop;
  bool serial = false;
  bool unrolled = false;
  /// If there are any, these run in its place: each is a first iteration, and a loop from there.
  std::vector<std::pair<int64_t, loops::Loop>> pieces;
};

/// Stages that share their inner loops too. A reduction's loops come last.
struct Phase {
  std::vector<int> stages;
  std::vector<PlannedLoop> loops;
};

struct LoopPlan {
  Group group;
  std::vector<PlannedLoop> outer;
  std::vector<Phase> phases;
  /// Whether each lane works on a row of its own.
  bool rows_in_lanes = false;
  double cost = 0;
  /// What the cost grows with: the iterations of the largest stage.
  sym::Expr work;
};

LoopPlan plan_loops(Group group, const loops::Target& target);

}  // namespace fusee::schedule
