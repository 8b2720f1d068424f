#include "schedule/storage.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "loops/target.h"
#include "schedule/in_place.h"
#include "sym/algebra.h"

namespace fusee::schedule {

using graph::Kind;
using graph::ValueId;

Storage::Storage(const graph::Graph& graph)
    : graph_(&graph), stored_(graph.value_count()), buffers_(graph.value_count()) {
  std::iota(buffers_.begin(), buffers_.end(), 0);
  for (const graph::Node& node : graph.nodes()) {
    if (overwrites_base(node)) buffers_[node.result()] = buffers_[node.inputs[0]];
  }
}

Storage::Located Storage::locate_factor(const graph::Node& product, int operand) const {
  ValueId value = product.inputs[operand];
  sym::Exprs at = graph::axes(graph_->type(value).sizes);
  sym::Expr address = sym::dot(at, graph_->type(value).strides);
  while (!is_stored(value)) {
    const graph::Node& node = *graph_->definition(value);
    if (node.kind == Kind::View) return {node.inputs[0], node.offset + address};
    if (node.kind != Kind::Remap || node.inputs.size() > 1) break;
    sym::Exprs mapped = node.map;
    for (sym::Expr& coordinate : mapped) coordinate = coordinate.substitute(at);
    const sym::Expr deeper = sym::dot(mapped, graph_->type(node.inputs[0]).strides);
    // The left operand is read an element at a time, so anything will do. The right one needs straight rows, unless it
    // is a literal, which has been laid out for the kernel.
    const int64_t step = deeper.stride(graph_->type(product.result()).rank() - 1).value_or(0);
    const bool has_rows = is_affine(deeper) || (step > 0 && step <= loops::kMaxShuffledStride);
    const graph::Node* source = graph_->definition(node.inputs[0]);
    if (operand == 1 && !has_rows && (source == nullptr || source->kind != Kind::Literal)) break;
    value = node.inputs[0];
    at = std::move(mapped);
    address = deeper;
  }
  return {value, address};
}

Place Storage::place(ValueId value) const {
  graph::Type type = graph_->type(value);
  if (is_stored(value)) return {buffer(value), 0, std::move(type)};
  const graph::Node& node = *graph_->definition(value);
  return {buffer(node.inputs[0]), node.offset, std::move(type)};
}

}  // namespace fusee::schedule
