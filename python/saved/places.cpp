#include "saved/places.h"

#include <cctype>
#include <queue>

namespace fusee::saved {
namespace {

/// A path by positions, as from an optimiser to its parameters, says less than one by names.
int cost_of(const std::string& step) {
  return !step.empty() && std::isdigit(static_cast<unsigned char>(step[0])) ? 4 : 1;
}

}  // namespace

Places::Places(const state::Pattern& pattern, const std::vector<PyObject*>& objects, size_t bound_arguments)
    : pattern_(pattern), names_(objects.size()), cell_names_(objects.size()) {
  for (PyObject* object : objects) objects_.push_back(state::borrowed(object));
  for (size_t id = 0; id < objects.size(); ++id) {
    if (!objects[id] || !PyFunction_Check(objects[id])) continue;
    for (const state::Pattern::Edge& edge : pattern.nodes()[id].slot_edges) {
      if (edge.node == state::kLeaf || objects[edge.node] != PyFunction_GET_CLOSURE(objects[id])) continue;
      cell_names_[edge.node] = py::handle(PyFunction_GET_CODE(objects[id])).attr("co_freevars");
    }
  }
  find_names(bound_arguments);
}

PyObject* Places::read(state::NodeId owner, const state::Slot& slot) const {
  if (slot.place != state::Place::Item) return state::read_slot(object(owner), slot);
  state::Objects scratch;
  return state::read_items(object(owner), pattern_.nodes()[owner].items, scratch)[slot.position];
}

std::string Places::step_to(state::NodeId owner, const state::Slot& slot) const {
  if (slot.place != state::Place::Item) {
    const std::string_view name = state::text_of(slot.name);
    return name == "_modules" || name == "_parameters" || name == "_buffers" ? "" : std::string(name);
  }
  if (cell_names_[owner]) return std::string(state::text_of(PyTuple_GET_ITEM(cell_names_[owner].ptr(), slot.position)));
  const state::Pattern::Node& node = pattern_.nodes()[owner];
  if (!state::is_mapping(node.items)) return std::to_string(slot.position);
  const std::string_view key = slot.position % 2 == 1 ? state::text_of(node.item_edges[slot.position - 1].leaf) : "";
  return key.empty() ? std::to_string(slot.position / 2) : std::string(key);
}

std::string Places::name(state::NodeId owner, const state::Slot& slot) const {
  const std::string step = step_to(owner, slot);
  return names_[owner] + (names_[owner].empty() || step.empty() ? "" : ".") + step;
}

void Places::find_names(size_t bound_arguments) {
  using Path = std::tuple<int, state::NodeId, std::string>;
  std::priority_queue<Path, std::vector<Path>, std::greater<>> paths;
  for (const state::Pattern::Edge& edge : std::span(pattern_.arguments()).first(bound_arguments)) {
    if (edge.node != state::kLeaf) paths.emplace(0, edge.node, "");
  }
  // The function is the first root, and its own names come before those of the globals.
  const int kFarOff = 1 << 16;
  int cost_of_root = bound_arguments > 0 ? kFarOff : 0;
  for (state::NodeId id = 0; id < std::ssize(objects_); ++id) {
    if (pattern_.nodes()[id].root) paths.emplace(std::exchange(cost_of_root, kFarOff), id, "");
  }
  std::vector<bool> is_named(objects_.size());
  while (!paths.empty()) {
    const auto [cost, id, path] = paths.top();
    paths.pop();
    if (is_named[id]) continue;
    is_named[id] = true;
    names_[id] = path;
    const state::Pattern::Node& node = pattern_.nodes()[id];
    for_each_edge(node, [&, cost = cost, id = id](const state::Pattern::Edge& edge) {
      if (edge.node == state::kLeaf || is_named[edge.node]) return;
      const bool is_by_name = state::is_mapping(node.items) && edge.slot.place == state::Place::Item &&
                              edge.slot.position % 2 == 1 && node.item_edges[edge.slot.position - 1].leaf;
      paths.emplace(cost + (is_by_name ? 1 : cost_of(step_to(id, edge.slot))), edge.node, name(id, edge.slot));
    });
  }
}

}  // namespace fusee::saved
