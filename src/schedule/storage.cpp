#include "schedule/storage.h"

#include <algorithm>
#include <numeric>

#include "schedule/in_place.h"

namespace fusee::schedule {

using graph::Kind;
using graph::ValueId;

bool is_affine(const sym::Expr& expr) {
  return std::ranges::all_of(expr.terms(),
                             [](const sym::Term& term) { return term.atom->kind == sym::Atom::Kind::Symbol; });
}

Storage::Storage(const graph::Graph& graph)
    : graph_(&graph), stored_(graph.value_count()), buffers_(graph.value_count()) {
  std::iota(buffers_.begin(), buffers_.end(), 0);
  for (const graph::Node& node : graph.nodes()) {
    if (overwrites_base(node)) buffers_[node.result()] = buffers_[node.inputs[0]];
  }
}

ValueId Storage::strided_source(ValueId value) const {
  while (!is_stored(value)) {
    const graph::Node* node = graph_->definition(value);
    if (node == nullptr) break;
    const bool is_strided =
        node->kind == Kind::Remap && node->inputs.size() == 1 && std::ranges::all_of(node->map, is_affine);
    if (node->kind == Kind::View) return node->inputs[0];
    if (!is_strided) break;
    value = node->inputs[0];
  }
  return value;
}

Place Storage::place(ValueId value) const {
  graph::Type type = graph_->type(value);
  if (is_stored(value)) return {buffer(value), 0, std::move(type)};
  const graph::Node& node = *graph_->definition(value);
  if (node.kind == Kind::View) return {buffer(node.inputs[0]), node.offset, std::move(type)};

  const Place source = place(node.inputs[0]);
  const sym::Expr address = source.offset + sym::dot(node.map, source.type.strides);
  for (int dim = 0; dim < type.rank(); ++dim) type.strides[dim] = address.stride(dim).value();
  return {source.buffer, address.offset(), std::move(type)};
}

}  // namespace fusee::schedule
