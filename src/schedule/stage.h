// A stage is the loop nest that makes one stored value, or checks one condition, with all else inlined into it.
#pragma once

#include <algorithm>
#include <vector>

#include "schedule/inliner.h"

namespace fusee::schedule {

struct Access {
  graph::ValueId buffer = graph::kNone;
  scalar::DType dtype = scalar::DType::Bool;
  bool writes = false;
  sym::Expr address;
  /// Where the address depends on data: an expression that depends on the same loops as that data does.
  std::optional<sym::Expr> indirection;
};

struct Axis {
  sym::Expr extent = 1;
  /// Whether its iterations may meet in one element: a reduction's, or a scatter's.
  bool serial = false;
  /// The extent to plan for.
  int64_t length() const { return std::max<int64_t>(extent.estimate(), 1); }
  bool operator==(const Axis&) const = default;
};

/// Loop k is symbol k in every expression here. The loops may be split and merged; their order is that of memory.
struct Stage {
  enum class Action : uint8_t { Store, Reduce, Scatter, Check };

  Action action = Action::Store;
  const graph::Node* node = nullptr;
  /// What is evaluated, at `coordinates`. If it is `target` itself, then by its definition.
  graph::ValueId source = graph::kNone;
  graph::ValueId target = graph::kNone;
  sym::Exprs coordinates;
  /// Where in the target's buffer the result goes. A Scatter has its map instead.
  sym::Expr address;

  std::vector<Axis> axes;
  std::vector<Access> accesses;
  /// The indices that it uses as numbers, or in conditions.
  sym::Exprs indices;
  /// Of one iteration, without its accesses.
  double cost = 0;

  int rank() const { return static_cast<int>(axes.size()); }
  /// The product of the lengths of the loops from `begin` up to `end`.
  int64_t iterations(int begin, int end) const;
  /// Of all its loops, exactly.
  sym::Expr size() const;
  /// How many of the outermost loops are not serial.
  int parallel_rank() const;
  /// Whether it reads an element that another of its iterations writes.
  bool overtakes_itself() const;

  /// Turns loop k into two, of which the inner has this extent. It must divide the loop's.
  void split(int k, const sym::Expr& inner);
  /// Whether loops k and k + 1 walk everything as one loop would.
  bool can_merge(int k) const;
  void merge(int k);
  /// Gives the stage these loops, where the old loop k is `symbols[k]`.
  void reindex(std::vector<Axis> new_axes, const sym::Exprs& symbols);

  /// One iteration's value, and its address. `symbols` has a value for each loop.
  std::pair<loops::Ref, sym::Expr> evaluate(Inliner& inliner, const graph::Graph& graph,
                                            const sym::Exprs& symbols) const;
};

/// Whether an iteration of these may run twice: none overwrites what was there before it.
bool can_repeat(std::span<const Stage* const> stages);

/// The stages that carry out a node: none if it has no elements, several for a cat or a border.
std::vector<Stage> make_stages(const Storage& storage, const graph::Node& node);

}  // namespace fusee::schedule
