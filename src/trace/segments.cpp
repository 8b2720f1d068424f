#include "trace/segments.h"

#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/functions/tensor.h>

#include <algorithm>
#include <ranges>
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

// A node's segment is the most results that lie on a path to it, its own but for the path's start included. That is
// the earliest possible, so a weight's transpose stays with its product.
std::vector<Segment> cut(std::span<const Edge> roots, c10::function_ref<bool(const Node&)> is_inside) {
  std::vector<Node*> starts;
  for (const Edge& root : roots) starts.push_back(root.function.get());
  const std::vector<Node*> nodes = nodes_below(starts, is_inside);
  const std::unordered_set<Edge> results(roots.begin(), roots.end());

  std::unordered_map<const Node*, size_t> levels;
  std::vector<Segment> segments;
  for (Node* node : std::views::reverse(nodes)) {
    const size_t level = levels[node];
    segments.resize(std::max(segments.size(), level + 1));
    segments[level].nodes.push_back(node);
    for (const Edge& edge : node->next_edges()) {
      if (!edge.is_valid() || !is_inside(*edge.function)) continue;
      size_t& next = levels[edge.function.get()];
      next = std::max(next, level + results.count(edge));
    }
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
