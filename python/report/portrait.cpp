#include "report/portrait.h"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <unordered_map>

#include "state/number.h"
#include "state/value.h"

namespace fusee::state {
namespace {

using Difference = Pattern::Portrait::Difference;
using explain::show;

std::string is_and_was(const std::string& now, const std::string& before) {
  if (now == before) return "is another " + now.substr(now.find(' ') + 1);
  return c10::str("is ", now, ", and was ", before);
}

std::string tell_leaf(PyObject* now, PyObject* before) {
  const std::string is = show(now);
  const std::string was = show(before);
  return is == was && is_value(now) ? "has changed" : is_and_was(is, was);
}

}  // namespace

std::optional<Difference> Pattern::Portrait::compare(std::span<PyObject* const> arguments) && {
  for (const Node& node : pattern_.nodes_)
    objects_.push_back(borrowed(std::ssize(objects_) >= pattern_.first_far_ ? node.root : nullptr));
  for (const Edge& edge : pattern_.arguments_) {
    if (auto difference = compare_edge(kLeaf, edge, arguments[edge.slot.position])) return difference;
  }
  for (NodeId id = 0; id < std::ssize(objects_); ++id) {
    if (auto difference = compare_node(id)) return difference;
  }
  return find_twins();
}

std::optional<Difference> Pattern::Portrait::compare_edge(NodeId owner, const Edge& edge, PyObject* value) {
  const auto differs = [&](std::string change) { return Difference{paths_.of(owner, edge.slot), std::move(change)}; };
  if (edge.varies) {
    const auto is_here = [&](const Reading& reading) { return reading.owner == owner && reading.slot == edge.slot; };
    runtime::Words numbers;
    if (read_numbers(std::ranges::find_if(pattern_.readings_, is_here)->stencil, value, numbers)) return std::nullopt;
    return differs(tell_leaf(value, edge.leaf));
  }
  if (edge.node == kLeaf) {
    if (interchangeable(edge.leaf, value)) return std::nullopt;
    return differs(tell_leaf(value, edge.leaf));
  }
  const Node& node = pattern_.nodes_[edge.node];
  if (!value || Py_TYPE(value) != node.type) return differs(is_and_was(show(value), show(node.type)));
  if (node.root && node.root != value) return differs(tell_leaf(value, node.root));
  py::object& object = objects_[edge.node];
  if (!object) object = borrowed(value);
  if (object.ptr() == value) return std::nullopt;
  // The node may be named after this very edge.
  const std::string& other = paths_.of(edge.node).text;
  return differs("is no longer the same object as " + (other == paths_.of(owner, edge.slot).text ? "another" : other));
}

std::optional<Difference> Pattern::Portrait::compare_node(NodeId id) {
  const Node& node = pattern_.nodes_[id];
  PyObject* object = objects_[id].ptr();
  if (Py_TYPE(object) != node.type) return Difference{paths_.of(id), is_and_was(show(object), show(node.type))};
  if (auto difference = compare_items(id)) return difference;
  for (const Edge& edge : node.slot_edges) {
    if (auto difference = compare_edge(id, edge, borrowed(read_slot(object, edge.slot)).ptr())) return difference;
  }
  return node.attributes.is_open ? find_new_attribute(id) : std::nullopt;
}

std::optional<Difference> Pattern::Portrait::compare_items(NodeId id) {
  const Node& node = pattern_.nodes_[id];
  const Py_ssize_t count = count_items(objects_[id].ptr(), node.items);
  if (count != node.item_count) {
    const Py_ssize_t per_item = is_mapping(node.items) ? 2 : 1;
    return Difference{paths_.of(id),
                      c10::str("has length ", count / per_item, ", and had ", node.item_count / per_item)};
  }
  if (node.item_edges.empty()) return std::nullopt;
  Objects scratch;
  const py::tuple items = make_tuple(&PyTuple_Type, read_items(objects_[id].ptr(), node.items, scratch));
  for (const Edge& edge : node.item_edges) {
    if (auto difference = compare_edge(id, edge, py::object(items[edge.slot.position]).ptr())) return difference;
  }
  return std::nullopt;
}

std::optional<Difference> Pattern::Portrait::find_new_attribute(NodeId id) const {
  const Node& node = pattern_.nodes_[id];
  PyObject* dict = attributes_of(objects_[id].ptr());
  if (pattern_.names_->count_covered(dict, node.attributes.reach) == node.attributes.covered) return std::nullopt;
  Py_ssize_t position = 0;
  for (PyObject *key = nullptr, *value = nullptr; dict && PyDict_Next(dict, &position, &key, &value);) {
    const auto has_key = [&](const Edge& edge) { return text_of(edge.slot.name) == text_of(key); };
    if (pattern_.names_->covers(key, value, node.attributes.reach) && std::ranges::none_of(node.slot_edges, has_key))
      return Difference{paths_.of(id, {Place::Attribute, 0, key}), tell_leaf(value, nullptr)};
  }
  return std::nullopt;
}

std::optional<Difference> Pattern::Portrait::find_twins() const {
  std::unordered_map<PyObject*, NodeId> nodes;
  for (NodeId id = 0; id < std::ssize(objects_); ++id) {
    const auto [first, is_new] = nodes.try_emplace(objects_[id].ptr(), id);
    if (!is_new)
      return Difference{paths_.of(id), "is the same object as " + paths_.of(first->second).text + ", and was not"};
  }
  return std::nullopt;
}

}  // namespace fusee::state
