// A network of directed edges with capacities, and its minimum cut.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace fusee::autograd {

class FlowNetwork {
 public:
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;
  /// The capacity of an edge that must not be cut.
  static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max() / 2;

  /// The vertices count from zero, and include the source and the sink.
  explicit FlowNetwork(int vertices) : edges_of_(vertices) {}

  void add_edge(int from, int to, int64_t capacity);

  /// Tells for each vertex whether it is on the sink's side of a minimum cut: of that cut where the fewest are.
  /// Every path from the source to the sink must have an edge that can be cut.
  std::vector<bool> sink_side() &&;

 private:
  /// Edges come in pairs: flow along edge `e` makes room in `e ^ 1`, which runs the other way.
  struct Edge {
    int to;
    int64_t room;
  };

  /// Gives whether the source still reaches the sink.
  bool measure_distances();
  void fill_shortest_paths();
  /// Sends all that `path` has room for, and shortens it to before its first full edge.
  void fill(std::vector<int>& path);

  std::vector<Edge> edges_;
  std::vector<std::vector<int>> edges_of_;
  /// From each vertex to the sink, over edges with room.
  std::vector<int> distances_;
};

}  // namespace fusee::autograd
