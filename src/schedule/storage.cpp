#include "schedule/storage.h"

#include <numeric>

#include "schedule/in_place.h"

namespace fusee::schedule {

using graph::ValueId;

Storage::Storage(const graph::Graph& graph)
    : graph_(&graph), stored_(graph.value_count()), buffers_(graph.value_count()) {
  std::iota(buffers_.begin(), buffers_.end(), 0);
  for (const graph::Node& node : graph.nodes()) {
    if (overwrites_base(node)) buffers_[node.result()] = buffers_[node.inputs[0]];
  }
}

Place Storage::place(ValueId value) const {
  graph::Type type = graph_->type(value);
  if (is_stored(value)) return {buffer(value), 0, std::move(type)};
  const graph::Node& node = *graph_->definition(value);
  return {buffer(node.inputs[0]), node.offset, std::move(type)};
}

}  // namespace fusee::schedule
