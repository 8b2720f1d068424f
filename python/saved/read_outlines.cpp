#include "saved/read_outlines.h"

#include <fusee/error.h>

#include "saved/values.h"
#include "state/number.h"

namespace fusee::saved {
namespace {

using store::Outline;

int count_numbers(py::handle stencil) {
  if (!PyTuple_Check(stencil.ptr())) return PyType_Check(stencil.ptr()) ? 1 : 0;
  int count = 0;
  for (const py::handle item : stencil) count += count_numbers(item);
  return count;
}

Outline outline_stencil(py::handle stencil, int& next, const std::string& name) {
  if (PyType_Check(stencil.ptr())) {
    return {Outline::Form::Number, store::kind_of(*state::kind_of(reinterpret_cast<PyTypeObject*>(stencil.ptr()))),
            next++};
  }
  if (!PyTuple_Check(stencil.ptr())) return outline_constant(stencil, name);
  Outline tuple{Outline::Form::Container, Value::Kind::Tuple};
  for (const py::handle item : stencil) tuple.items.push_back(outline_stencil(item, next, name));
  return tuple;
}

}  // namespace

PatternOutliner::PatternOutliner(const binding::Signature& signature)
    : pattern_(signature.pattern), is_taken_(pattern_.nodes().size()) {
  for (int input = 0; input < std::ssize(signature.inputs); ++input) inputs_.emplace(signature.inputs[input], input);
  for (const auto& [owner, slot, stencil] : pattern_.readings()) {
    numbers_.emplace(Site{owner, slot.place, slot.position, slot.name}, Numbers{stencil, number_count_});
    number_count_ += count_numbers(stencil);
  }
}

std::optional<int> PatternOutliner::input_of(state::NodeId node) const {
  const auto found = inputs_.find(node);
  return found == inputs_.end() ? std::nullopt : std::optional(found->second);
}

Outline PatternOutliner::outline(state::NodeId owner, const state::Pattern::Edge& edge, const std::string& name,
                                 int depth) {
  if (edge.varies) {
    auto [stencil, next] = numbers_.at({owner, edge.slot.place, edge.slot.position, edge.slot.name});
    return outline_stencil(stencil, next, name);
  }
  return edge.node == state::kLeaf ? outline_constant(edge.leaf, name) : outline_node(edge.node, name, depth);
}

Outline PatternOutliner::outline_node(state::NodeId id, const std::string& name, int depth) {
  const state::Pattern::Node& node = pattern_.nodes()[id];
  if (const std::optional<int> input = input_of(id)) {
    require_plain_class(node.type, name);
    return {.form = Outline::Form::Input, .index = *input};
  }
  const std::optional<Value::Kind> kind = kind_of(node.items);
  if (!kind || std::ssize(node.item_edges) != node.item_count) reject_class(node.type, name);
  require_room(depth, name);
  is_taken_[id] = true;
  Outline container{Outline::Form::Container, *kind};
  for (const state::Pattern::Edge& edge : node.item_edges)
    add_item(container, outline(id, edge, name, depth + 1), name);
  return container;
}

}  // namespace fusee::saved
