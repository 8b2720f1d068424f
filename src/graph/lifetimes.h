// How long values live, and how much memory that takes. For choices that affect only speed and memory.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace fusee::graph {

/// Below this many bytes, how long a value lives is not worth any work.
inline constexpr int64_t kLargeBytes = 32 << 10;
/// Up to this `Lifetimes::distance`, keeping a large value is better than computing it again.
inline constexpr int kShortDistance = 2;

/// From its first element to its last.
sym::Expr bytes_of(const Type& type);
inline bool is_large(const Type& type) { return bytes_of(type).estimate() >= kLargeBytes; }

/// The value whose memory it keeps alive: itself, unless it is a View.
ValueId base_of(const Graph& graph, ValueId value);

class Lifetimes {
 public:
  explicit Lifetimes(const Graph& graph);

  /// The position of the last node that names the value or a view of it: -1 if none does, and the number of nodes if it
  /// is an output or is written to an input.
  int last_use(ValueId value) const { return last_uses_[value]; }
  /// How many products and calls stand between two positions. They are the measure of time, as the nodes between two of
  /// them tend to fuse.
  int distance(int from, int to) const { return from < to ? landmarks_before_[to] - landmarks_before_[from + 1] : 0; }

 private:
  std::vector<int> last_uses_;
  std::vector<int> landmarks_before_{0};
};

}  // namespace fusee::graph
