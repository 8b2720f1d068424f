#include "store/saved.h"

namespace fusee::store {
namespace {

std::vector<bool> used_by_graph(const graph::Graph& graph) {
  std::vector<bool> is_read(graph.value_count());
  for (const graph::Node& node : graph.nodes()) {
    for (const graph::ValueId input : node.inputs) {
      if (input != graph::kNone) is_read[input] = true;
    }
  }
  for (const graph::ValueId output : graph.outputs) is_read[output] = true;
  for (const graph::Write& write : graph.writes) is_read[write.input] = is_read[write.value] = true;
  std::vector<bool> is_used;
  for (const graph::ValueId input : graph.inputs()) is_used.push_back(is_read[input]);
  return is_used;
}

}  // namespace

std::vector<bool> used_inputs(const Variant& variant) {
  std::vector<bool> is_used = used_by_graph(variant.graph);
  for (size_t i = 0; i < variant.inputs.size(); ++i) {
    const Input& input = variant.inputs[i];
    if (input.has_grad || input.sets_grad || input.sets_requires_grad || !input.lies_at.empty()) is_used[i] = true;
    if (input.gradient_of) is_used[*input.gradient_of] = true;
    if (input.window_on) is_used[input.window_on->input] = true;
    if (input.same_as) is_used[i] = is_used[*input.same_as] = true;
    for (const Input::Place& place : input.lies_at) is_used[place.input] = true;
  }
  for (const runtime::Parameters::Source& source : variant.sources) {
    if (source.kind != runtime::Parameters::Source::Kind::Number) is_used[source.index] = true;
  }
  for (const Result& result : variant.results) {
    if (result.from == runtime::Boundary::Result::From::Input) is_used[result.index] = true;
  }
  mark_inputs(variant.returns, is_used);
  for (const Access& write : variant.writes) mark_inputs(write.outline, is_used);
  return is_used;
}

}  // namespace fusee::store
