// Puts stages and steps in order as they come, fusing each stage into an earlier kernel where it can.
#pragma once

#include <set>
#include <unordered_map>

#include "schedule/fused_product.h"
#include "schedule/group.h"
#include "schedule/touches.h"

namespace fusee::schedule {

class Timeline {
 public:
  using Work = std::variant<Group, FusedProduct, Step>;

  struct Entry {
    Work work;
    /// The stages that a product has absorbed.
    std::vector<Stage> epilogue;
    Touches touches;
    /// Whether it may end a run.
    bool stops = false;
    /// The parts of inputs that it overwrites.
    std::vector<Place> overwritten;
    /// The entries that must come before it.
    std::set<int> needs;
    /// Entries run by rising time. A group may be moved earlier, between two others.
    double time = 0;
    /// How many entries up to this one are not groups.
    int landmarks = 0;

    std::span<const Stage> stages() const {
      const auto* group = std::get_if<Group>(&work);
      return group != nullptr ? group->stages : epilogue;
    }
  };

  Timeline(const graph::Graph& graph, const loops::Target& target) : graph_(graph), target_(target) {}

  /// `overwritten` is the part of an input that the work overwrites, if any.
  /// `data` is how many data must have been read before the stage runs.
  void add(Stage stage, int data, const std::optional<Place>& overwritten);
  void add(FusedProduct product);
  void add(Step step, std::span<const graph::ValueId> written, const std::optional<Place>& overwritten = {});

  /// Whether one entry alone touches the buffer.
  bool has_one_user(graph::ValueId buffer) const { return history_.at(buffer).users == 1; }
  /// Gives the entries in order. Only `has_one_user` works afterwards.
  std::vector<Entry> take();

 private:
  struct History {
    int writer = -1;
    std::set<int> readers;
    int last_user = -1;
    int users = 0;
  };

  std::set<int> needs_of(graph::ValueId buffer, bool writes);
  void record(int entry, graph::ValueId buffer, bool writes);
  std::vector<int> candidates(const std::set<int>& needs) const;
  /// Whether the stage would make a large buffer long before it is needed, if it ran in `host`.
  bool is_too_early(int host, const Stage& stage) const;
  bool absorb(int host, const Stage& stage);
  bool try_to_join(int host, const Stage& stage, const std::set<int>& needs);
  int append(Work work);

  const graph::Graph& graph_;
  loops::Target target_;
  std::vector<Entry> entries_;
  std::unordered_map<graph::ValueId, History> history_;
  /// The entry that reads each datum.
  std::vector<int> readers_of_data_;
  /// The last entries that may end a run, by a guard or at all; -1 if there is none.
  int last_guard_ = -1;
  int last_stop_ = -1;
  int landmarks_ = 0;
};

}  // namespace fusee::schedule
