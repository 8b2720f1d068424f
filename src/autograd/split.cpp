#include "autograd/split.h"

#include <algorithm>

#include "autograd/min_cut.h"
#include "graph/lifetimes.h"
#include "passes/saved_layouts.h"
#include "sym/scope.h"

namespace fusee::autograd {

using graph::ValueId;

ValueId laid_out(graph::Graph& graph, ValueId value, const graph::Type& type) {
  if (graph.type(value) == type) return value;
  graph::Node cast;
  cast.inputs = {value};
  cast.source = std::make_shared<const graph::Source>();
  return graph.add(std::move(cast), type);
}

Split::Split(passes::Joint given) : joint(std::move(given)), saved_as(joint.graph.value_count(), -1) {
  const graph::Graph& graph = joint.graph;
  forward_size = joint.passes.empty() ? static_cast<int>(graph.nodes().size()) : joint.passes.front().begin;
  if (graph.scope) backward_scope = std::make_shared<sym::Scope>(graph.scope->with_data_as_inputs());

  std::vector<bool> is_read(graph.value_count());
  for (const graph::Node& node : std::span(graph.nodes()).subspan(forward_size)) {
    for (const ValueId input : node.inputs) {
      if (input != graph::kNone && node.kind != graph::Kind::View) is_read[graph::base_of(graph, input)] = true;
    }
  }
  const std::vector<graph::Type> layouts = passes::saved_layouts(graph);
  const auto save = [&](Saved entry) {
    if (saved_as[entry.value] >= 0) return false;
    entry.type = entry.is_shared ? graph.type(entry.value) : layouts[entry.value];
    saved_as[entry.value] = static_cast<int>(saved.size());
    saved.push_back(std::move(entry));
    return true;
  };
  for (int input = 0; input < joint.forward_inputs; ++input) {
    if (is_read[graph.inputs()[input]]) save({graph.inputs()[input], input, true, true});
  }
  auto outputs = static_cast<int>(graph.outputs.size());
  for (int output = 0; output < outputs; ++output) {
    if (is_read[graph.outputs[output]]) save({graph.outputs[output], output, false, true});
  }
  for (const ValueId value : choose_saved(graph, forward_size, joint.forward_inputs)) {
    if (save({value, outputs, false, false})) ++outputs;
  }
}

/// Its values come first in the joint graph, and so keep their numbers.
graph::Graph Split::forward() const {
  const graph::Graph& from = joint.graph;
  graph::Graph to;
  for (const ValueId input : std::span(from.inputs()).first(joint.forward_inputs)) to.add_input(from.type(input));
  for (const graph::Node& node : std::span(from.nodes()).first(forward_size)) to.add(node, from.result_types(node));
  to.outputs = from.outputs;
  for (const Saved& entry : saved) {
    if (!entry.is_shared) to.outputs.push_back(laid_out(to, entry.value, entry.type));
  }
  to.writes = from.writes;
  to.scope = from.scope;
  return to;
}

bool Split::is_forward(ValueId value) const {
  const ValueId base = graph::base_of(joint.graph, value);
  const int position = joint.graph.position(base);
  return position < 0 ? base < joint.forward_inputs : position < forward_size;
}

}  // namespace fusee::autograd
