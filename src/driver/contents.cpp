#include "driver/contents.h"

#include <algorithm>
#include <unordered_set>

namespace fusee::driver {
namespace {

constexpr size_t kMaxOperatorsInName = 6;

/// The nodes whose results the step keeps in memory.
std::span<const graph::Node* const> stored_nodes(const schedule::Step& step) {
  if (const auto* kernel = std::get_if<schedule::KernelStep>(&step)) return kernel->nodes;
  if (const auto* call = std::get_if<schedule::CallStep>(&step)) return {&call->node, 1};
  return {};
}

/// "softmax" for "aten::_softmax.default".
std::string_view short_name(std::string_view op) {
  op.remove_prefix(op.rfind(':') + 1);
  op = op.substr(0, op.find('.'));
  while (op.starts_with('_')) op.remove_prefix(1);
  while (op.ends_with('_')) op.remove_suffix(1);
  return op;
}

}  // namespace

std::vector<Steps> launches_of(const schedule::Schedule& schedule) {
  std::vector<Steps> launches;
  for (const schedule::Step& step : schedule.steps) {
    const auto* kernel = std::get_if<schedule::KernelStep>(&step);
    if (kernel != nullptr && kernel->joins_previous) {
      launches.back() = {launches.back().data(), launches.back().size() + 1};
    } else {
      launches.emplace_back(&step, 1);
    }
  }
  return launches;
}

Contents::Contents(const schedule::Schedule& schedule)
    : graph_(schedule.graph.get()), is_stored_(graph_->value_count()) {
  for (const graph::ValueId input : graph_->inputs()) is_stored_[input] = true;
  for (const schedule::Step& step : schedule.steps) {
    if (const auto* copy = std::get_if<schedule::CopyStep>(&step)) is_stored_[copy->to.buffer] = true;
    for (const graph::Node* node : stored_nodes(step)) {
      for (const graph::ValueId result : node->results) {
        if (result != graph::kNone) is_stored_[result] = true;
      }
    }
  }
}

Nodes Contents::nodes_of(Steps launch) const {
  Nodes nodes;
  std::unordered_set<const graph::Node*> seen;
  const auto add = [&](const graph::Node* node) {
    if (seen.insert(node).second) nodes.push_back(node);
  };
  const auto add_if_inlined = [&](graph::ValueId value) {
    if (value != graph::kNone && !is_stored_[value]) add(graph_->definition(value));
  };
  for (const schedule::Step& step : launch) {
    std::ranges::for_each(stored_nodes(step), add);
    if (const auto* kernel = std::get_if<schedule::KernelStep>(&step))
      std::ranges::for_each(kernel->parts, add_if_inlined);
  }
  for (size_t next = 0; next < nodes.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
    const graph::Node& node = *nodes[next];
    if (node.kind != graph::Kind::Cat || !is_stored_[node.result()]) std::ranges::for_each(node.inputs, add_if_inlined);
  }
  std::ranges::sort(nodes);
  return nodes;
}

Nodes workers_among(const Nodes& nodes) {
  using graph::Kind;
  Nodes workers = nodes;
  std::erase_if(workers, [](const graph::Node* node) {
    return node->kind == Kind::View || node->kind == Kind::Literal || node->kind == Kind::Constant ||
           node->kind == Kind::Number;
  });
  return workers.empty() ? nodes : workers;
}

std::string kernel_name(const Nodes& nodes) {
  std::vector<std::string_view> words;
  for (const graph::Node* node : workers_among(nodes)) {
    const std::string_view word = node->source ? short_name(node->source->op) : "";
    if (word.empty() || std::ranges::count(words, word) > 0) continue;
    if (words.size() == kMaxOperatorsInName) return "fusee::" + c10::Join("_", words) + "_etc";
    words.push_back(word);
  }
  return "fusee::" + (words.empty() ? "copy" : c10::Join("_", words));
}

}  // namespace fusee::driver
