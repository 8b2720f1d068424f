#include "trace/gradients/segments.h"

#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/functions/tensor.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <set>
#include <unordered_map>

namespace fusee::tracing {
namespace {

using torch::autograd::variable_list;

/// Stands for all that lies beyond a segment.
struct Sink final : Node {
  variable_list apply(variable_list&& /*gradients*/) override { return {}; }
};

void redirect(Node& node, size_t index, const Edge& edge) {
  node.next_edges()[index] = edge;
  // A write through a view wraps the operator's own node, and checks that their other edges agree.
  const auto* write = dynamic_cast<torch::autograd::CopySlices*>(&node);
  if (write != nullptr && write->fn && index > 0) redirect(*write->fn, index, edge);
}

/// While it lives, the exits of a segment lead to a sink, and no tensor in it retains its gradient.
class Isolation {
 public:
  explicit Isolation(const Segment& segment) {
    const auto sink = c10::make_intrusive<Sink>();
    std::unordered_map<Edge, Edge> detours;
    for (const Edge& exit : segment.exits) {
      const torch::autograd::InputMetadata& like = exit.function->input_metadata(exit.input_nr);
      const uint32_t slot =
          sink->add_input_metadata(like.options(), like.shape_as_dim_vector(), like.is_tensor_subclass(),
                                   like.is_nested_tensor(), like.grad_dtype());
      detours.emplace(exit, sinks.emplace_back(sink, slot));
    }
    for (Node* node : segment.nodes) {
      if (!node->retains_grad_hooks().empty()) retained_[node].swap(node->retains_grad_hooks());
      for (size_t index = 0; index < node->num_outputs(); ++index) {
        const auto detour = detours.find(node->next_edge(index));
        if (detour == detours.end()) continue;
        redirected_.push_back({node, index, detour->first});
        redirect(*node, index, detour->second);
      }
    }
  }

  ~Isolation() {
    for (const auto& [node, index, edge] : redirected_) redirect(*node, index, edge);
    for (auto& [node, hooks] : retained_) node->retains_grad_hooks().swap(hooks);
  }

  Isolation(const Isolation&) = delete;
  Isolation& operator=(const Isolation&) = delete;

  /// One for each exit.
  std::vector<Edge> sinks;

 private:
  struct Redirected {
    Node* node;
    size_t index;
    Edge edge;
  };

  std::vector<Redirected> redirected_;
  std::unordered_map<Node*, std::remove_reference_t<decltype(std::declval<Node>().retains_grad_hooks())>> retained_;
};

/// The position of each node's segment. The nodes come before all that they lead to.
using Levels = std::unordered_map<const Node*, size_t>;

/// Nodes that serve the same results are one segment, so a result that is not used reaches no input. Nothing if that
/// gives too many to be worth their compilation, and the gradients that pass between them.
std::optional<Levels> levels_by_results(std::span<const Edge> roots, std::span<Node* const> nodes) {
  constexpr size_t kMaxSegments = 16;
  if (roots.size() > std::numeric_limits<uint64_t>::digits) return std::nullopt;
  std::unordered_map<const Node*, uint64_t> served;
  for (size_t root = 0; root < roots.size(); ++root) served[roots[root].function.get()] |= uint64_t{1} << root;
  // A node serves all that those before it do, so its set is no smaller a number.
  std::set<uint64_t> sets;
  for (const Node* node : nodes) {
    const uint64_t results = *sets.insert(served[node]).first;
    for (const Edge& edge : node->next_edges()) served[edge.function.get()] |= results;
  }
  if (sets.size() > kMaxSegments) return std::nullopt;
  Levels levels;
  for (const Node* node : nodes) levels[node] = std::distance(sets.begin(), sets.find(served[node]));
  return levels;
}

/// The fewest segments: a node's is the most results that a path to it passes.
Levels levels_by_depth(std::span<const Edge> roots, std::span<Node* const> nodes) {
  const std::unordered_set<Edge> results(roots.begin(), roots.end());
  Levels levels;
  for (const Node* node : nodes) levels[node] = 0;
  for (const Node* node : nodes) {
    for (const Edge& edge : node->next_edges()) {
      const auto next = levels.find(edge.function.get());
      if (next != levels.end()) next->second = std::max(next->second, levels.at(node) + results.count(edge));
    }
  }
  return levels;
}

}  // namespace

std::vector<at::Tensor> Segment::run(std::span<const at::Tensor> gradients) const {
  std::vector<Edge> roots;
  variable_list given;
  for (size_t entry = 0; entry < entries.size(); ++entry) {
    if (!gradients[entry].defined()) continue;
    roots.push_back(entries[entry]);
    given.push_back(gradients[entry]);
  }
  if (roots.empty() || exits.empty()) return variable_list(exits.size());
  const Isolation isolation(*this);
  return torch::autograd::Engine::get_default_engine().execute(roots, given, /*keep_graph=*/true,
                                                               /*create_graph=*/c10::GradMode::is_enabled(),
                                                               /*accumulate_grad=*/false, isolation.sinks);
}

std::vector<Segment> cut(std::span<const Edge> roots, c10::function_ref<bool(const Node&)> is_inside) {
  std::vector<Node*> nodes(roots.size());
  std::ranges::transform(roots, nodes.begin(), [](const Edge& root) { return root.function.get(); });
  nodes = nodes_below(nodes, is_inside);
  std::ranges::reverse(nodes);
  const std::optional<Levels> exact = levels_by_results(roots, nodes);
  const Levels levels = exact ? *exact : levels_by_depth(roots, nodes);

  std::vector<Segment> segments;
  for (Node* node : nodes) {
    segments.resize(std::max(segments.size(), levels.at(node) + 1));
    segments[levels.at(node)].nodes.push_back(node);
  }
  std::unordered_set<Edge> entered;
  const auto enter = [&](const Edge& edge) {
    const auto level = levels.find(edge.function.get());
    if (level != levels.end() && entered.insert(edge).second) segments[level->second].entries.push_back(edge);
  };
  std::ranges::for_each(roots, enter);
  for (size_t level = 0; level < segments.size(); ++level) {
    std::unordered_set<Edge> left;
    for (const Node* node : segments[level].nodes) {
      for (const Edge& edge : node->next_edges()) {
        const auto next = levels.find(edge.function.get());
        if (!edge.is_valid() || (next != levels.end() && next->second == level) || !left.insert(edge).second) continue;
        segments[level].exits.push_back(edge);
        enter(edge);
      }
    }
  }
  return segments;
}

}  // namespace fusee::tracing
