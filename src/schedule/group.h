// A group of stages is one kernel.
//
// The stages share their outermost loops. One iteration of those is a *row*; within it the stages run their own inner
// loops in turn. No row touches what another row writes, so rows may run on any thread and in any lane, and what one
// stage hands to the next stays in registers or in the cache.
#pragma once

#include <optional>
#include <set>

#include "loops/target.h"
#include "schedule/stage.h"
#include "sym/algebra.h"

namespace fusee::schedule {

struct Group {
  std::vector<Stage> stages;
  /// How many loops are shared.
  int outer = 0;

  explicit Group(Stage stage) : outer(stage.parallel_rank()) { stages.push_back(std::move(stage)); }

  int64_t rows() const { return stages.front().iterations(0, outer); }
  bool can_merge(int k) const;
  /// Splits one of the shared loops.
  void split(int k, const sym::Expr& inner);
};

/// The elements of a buffer that each row touches: `start`, over the shared loops, plus something within `range`.
struct RowFootprint {
  sym::Expr start;
  sym::Range range;
  /// How far `start` moves with each of the shared loops.
  sym::Exprs steps;
};

/// Nothing if the group's accesses to the buffer do not all move alike from row to row.
std::optional<RowFootprint> row_footprint(const Group& group, graph::ValueId buffer);

/// Whether no two rows touch the same element of one of these buffers.
bool keeps_rows_apart(const Group& group, const std::set<graph::ValueId>& buffers);

/// Whether the stages must keep their order: one writes a buffer that the other touches.
bool conflict(const Stage& a, const Stage& b);

/// The group with `stage` at its end, if that is correct and no slower than two kernels.
std::optional<Group> join(const Group& group, const Stage& stage, const loops::Target& target);

}  // namespace fusee::schedule
