#include "schedule/order_writes.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_set>

#include "graph/rewriter.h"

namespace fusee::schedule {
namespace {

using graph::Kind;
using graph::Node;
using graph::ValueId;

bool is_light(const Node& node) {
  return node.kind == Kind::Elementwise || node.kind == Kind::View || node.kind == Kind::Constant ||
         node.kind == Kind::Number;
}

/// Whether no Read may overtake it: data are read in order, and mean nothing off the traced path.
bool holds_reads_back(const Node& node) {
  if (node.kind != Kind::Call) return node.kind == Kind::Guard;
  return !node.call->bindings.empty() || !node.call->answers.empty() || node.call->has_guessed_sizes;
}

/// Nodes are named by their positions in the graph as it came.
class WriteOrder {
 public:
  explicit WriteOrder(const graph::Graph& graph)
      : graph_(graph), nodes_(graph.nodes()), count_(static_cast<int>(nodes_.size())), is_write_(count_) {
    for (int node = 0; node < count_; ++node) places_.emplace_back(node, Rank::Unmoved);
    for (const graph::Write& write : graph.writes) {
      if (graph.position(write.value) >= 0) is_write_[graph.position(write.value)] = true;
    }
  }

  std::vector<int> run() && {
    hoist_reads();
    sink_writes();
    std::vector<int> order(count_);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int node) { return places_[node]; });
    const auto is_movable = [&](int node) { return is_light(nodes_[node]); };
    for (auto begin = order.begin(); begin != order.end();) {
      const auto end = std::find_if_not(begin, order.end(), is_movable);
      if (std::count_if(begin, end, [&](int node) { return is_write_[node]; }) > 1) gather({begin, end});
      begin = std::find_if(end, order.end(), is_movable);
    }
    return order;
  }

 private:
  enum class Rank : uint8_t { Unmoved, Hoisted, Read, Sunk };
  /// The position of the node that it follows, or its own; then its rank among those that do.
  using Slot = std::pair<int, Rank>;

  std::vector<int> operands_of(int node) const {
    std::vector<int> operands;
    for (const ValueId input : nodes_[node].inputs) {
      if (input != graph::kNone && graph_.position(input) >= 0) operands.push_back(graph_.position(input));
    }
    return operands;
  }

  /// Whether it makes one element, and needs no datum for that.
  bool is_hoistable(const Node& node) const {
    if (!is_light(node) || node.kind == Kind::Number || !node.offset.is_constant()) return false;
    const graph::Type& type = graph_.type(node.result());
    return type.is_constant() && type.numel() == 1;
  }

  void hoist_reads() {
    std::vector<int> earliest(count_, -1);
    int barrier = -1;
    for (int node = 0; node < count_; ++node) {
      for (const int operand : operands_of(node)) earliest[node] = std::max(earliest[node], earliest[operand]);
      if (nodes_[node].kind == Kind::Read) {
        barrier = std::max(barrier, earliest[node]);
        places_[node] = {barrier, Rank::Read};
      } else if (!is_hoistable(nodes_[node])) {
        earliest[node] = node;
      }
      if (holds_reads_back(nodes_[node])) barrier = node;
    }
    for (int node = count_ - 1; node >= 0; --node) {
      if (places_[node].second == Rank::Unmoved) continue;
      for (const int operand : operands_of(node)) {
        if (is_hoistable(nodes_[operand])) places_[operand] = {earliest[operand], Rank::Hoisted};
      }
    }
  }

  /// What is written waits for the last effect anyway. If it is also computed only then, it needs no copy.
  void sink_writes() {
    int last_effect = -1;
    std::vector<bool> must_stay(count_);
    for (int node = count_ - 1; node >= 0; --node) {
      if (nodes_[node].has_effect()) last_effect = std::max(last_effect, places_[node].first);
      if (!is_light(nodes_[node])) must_stay[node] = true;
      if (!must_stay[node]) continue;
      for (const int operand : operands_of(node)) must_stay[operand] = true;
    }
    const auto is_sunk = [&](int node) { return places_[node].second == Rank::Sunk; };
    for (int node = 0; node < last_effect; ++node) {
      if (!must_stay[node] && (is_write_[node] || std::ranges::any_of(operands_of(node), is_sunk)))
        places_[node] = {last_effect, Rank::Sunk};
    }
  }

  /// Orders a run of light nodes depth first, from those that no other in it reads.
  void gather(std::span<int> run) const {
    std::unordered_set<int> waiting(run.begin(), run.end());
    std::unordered_set<int> read;
    for (const int node : run) std::ranges::copy(operands_of(node), std::inserter(read, read.end()));
    std::vector<int> path;
    std::ranges::copy_if(run | std::views::reverse, std::back_inserter(path),
                         [&](int node) { return !read.contains(node); });
    for (auto next = run.begin(); !path.empty();) {
      const std::vector<int> operands = operands_of(path.back());
      const auto operand = std::ranges::find_if(operands, [&](int node) { return waiting.erase(node) > 0; });
      if (operand != operands.end()) {
        path.push_back(*operand);
      } else {
        *next++ = path.back();
        path.pop_back();
      }
    }
  }

  const graph::Graph& graph_;
  const std::vector<Node>& nodes_;
  int count_;
  std::vector<bool> is_write_;
  std::vector<Slot> places_;
};

}  // namespace

graph::Graph order_writes(graph::Graph graph) {
  if (graph.writes.empty()) return graph;
  graph::Rewriter rewriter(graph);
  for (const int position : WriteOrder(graph).run()) rewriter.keep(rewriter.translate(graph.nodes()[position]));
  return std::move(rewriter).finish();
}

}  // namespace fusee::schedule
