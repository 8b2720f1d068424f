// Dinitz, "Algorithm for solution of a problem of maximum flow in networks with power estimation" (1970). Each round
// fills all the shortest paths that have room, so the next round's are longer.
#include "autograd/min_cut_flow.h"

#include <algorithm>

namespace fusee::autograd {
namespace {

constexpr int kUnreached = -1;

}  // namespace

void FlowNetwork::add_edge(int from, int to, int64_t capacity) {
  edges_of_[from].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({to, capacity});
  edges_of_[to].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({from, 0});
}

std::vector<bool> FlowNetwork::sink_side() && {
  while (measure_distances()) fill_shortest_paths();
  std::vector<bool> reaches_sink;
  reaches_sink.reserve(distances_.size());
  for (const int distance : distances_) reaches_sink.push_back(distance != kUnreached);
  return reaches_sink;
}

bool FlowNetwork::measure_distances() {
  distances_.assign(edges_of_.size(), kUnreached);
  distances_[kSink] = 0;
  std::vector<int> queue{kSink};
  for (size_t next = 0; next < queue.size() && queue[next] != kSource; ++next) {
    const int vertex = queue[next];
    for (const int edge : edges_of_[vertex]) {
      const int from = edges_[edge].to;
      if (edges_[edge ^ 1].room == 0 || distances_[from] != kUnreached) continue;
      distances_[from] = distances_[vertex] + 1;
      queue.push_back(from);
    }
  }
  return distances_[kSource] != kUnreached;
}

void FlowNetwork::fill_shortest_paths() {
  // How many of a vertex's edges are known to lead nowhere in this round.
  std::vector<size_t> tried(edges_of_.size());
  std::vector<int> path;
  const auto tip = [&] { return path.empty() ? kSource : edges_[path.back()].to; };
  while (tried[kSource] < edges_of_[kSource].size()) {
    const int vertex = tip();
    if (vertex == kSink) {
      fill(path);
    } else if (tried[vertex] == edges_of_[vertex].size()) {
      path.pop_back();
      ++tried[tip()];
    } else if (const int edge = edges_of_[vertex][tried[vertex]];
               edges_[edge].room > 0 && distances_[edges_[edge].to] == distances_[vertex] - 1) {
      path.push_back(edge);
    } else {
      ++tried[vertex];
    }
  }
}

void FlowNetwork::fill(std::vector<int>& path) {
  const auto narrowest = std::ranges::min_element(path, {}, [&](int edge) { return edges_[edge].room; });
  const int64_t flow = edges_[*narrowest].room;
  for (const int edge : path) {
    edges_[edge].room -= flow;
    edges_[edge ^ 1].room += flow;
  }
  path.erase(narrowest, path.end());
}

}  // namespace fusee::autograd
