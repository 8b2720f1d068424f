#include "report/paths.h"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <cctype>
#include <queue>

#include "state/value.h"

namespace fusee::explain {
namespace {

using state::kLeaf;
using state::NodeId;
using state::Pattern;

constexpr Py_ssize_t kMaxShownLength = 60;
/// A path by positions, as from an optimiser to its parameters, says less than one by names.
constexpr int kCostOfPosition = 4;
/// What only a package's globals reach is named from there.
constexpr int kCostOfPackage = 1 << 16;

std::string short_name(PyTypeObject* type) {
  const std::string_view name = type->tp_name;
  return std::string(name.substr(name.rfind('.') + 1));
}

/// A module shows the items of these as its own attributes.
bool is_registry(std::string_view word) { return word == "_modules" || word == "_parameters" || word == "_buffers"; }

struct Start {
  int cost;
  std::string text;
};

Start start_at(const Pattern::Node& node, PyObject* source) {
  if (node.root == source && !PyFunction_Check(source)) return {0, "self"};
  if (node.is_namespace) {
    if (state::origin_of_globals(node.root) == state::Origin::User) return {1, ""};
    return {kCostOfPackage, std::string(state::text_of(PyDict_GetItemString(node.root, "__name__")))};
  }
  if (PyType_Check(node.root)) return {1, short_name(reinterpret_cast<PyTypeObject*>(node.root))};
  return {node.root == source ? 0 : 2 * kCostOfPackage, "<" + short_name(node.type) + ">"};
}

}  // namespace

Paths::Paths(const Pattern& pattern, std::vector<std::string> arguments, PyObject* source)
    : pattern_(pattern), arguments_(std::move(arguments)), paths_(pattern.nodes().size()), cell_names_(paths_.size()) {
  std::vector<int> costs(paths_.size(), INT_MAX);
  std::priority_queue<std::pair<int, NodeId>, std::vector<std::pair<int, NodeId>>, std::greater<>> pending;
  const auto offer = [&](NodeId node, int cost, const auto& make_path) {
    if (node == kLeaf || cost >= costs[node]) return;
    paths_[node] = make_path();
    pending.emplace(costs[node] = cost, node);
  };
  for (const Pattern::Edge& edge : pattern.arguments()) offer(edge.node, 0, [&] { return of(kLeaf, edge.slot); });
  for (NodeId id = 0; id < std::ssize(paths_); ++id) {
    note_closure(pattern.nodes()[id]);
    if (!pattern.nodes()[id].root) continue;
    const Start start = start_at(pattern.nodes()[id], source);
    offer(id, start.cost, [&] { return Path{start.text}; });
  }
  while (!pending.empty()) {
    const int cost = pending.top().first;
    const NodeId id = pending.top().second;
    pending.pop();
    if (cost > costs[id]) continue;
    const Pattern::Node& node = pattern.nodes()[id];
    const int step = state::is_mapping(node.items) || cell_names_[id] ? 1 : kCostOfPosition;
    for (const Pattern::Edge& edge : node.item_edges) {
      const bool is_key = state::is_mapping(node.items) && edge.slot.position % 2 == 0;
      offer(edge.node, cost + (is_key ? kCostOfPackage : step), [&] { return of(id, edge.slot); });
    }
    for (const Pattern::Edge& edge : node.slot_edges) offer(edge.node, cost + 1, [&] { return of(id, edge.slot); });
  }
}

Path Paths::of(NodeId owner, const state::Slot& slot) const {
  if (owner == kLeaf) return {arguments_[slot.position], arguments_[slot.position], true};
  if (slot.place == state::Place::Item) return of_item(owner, slot.position);
  const Path& base = paths_[owner];
  const std::string name(state::text_of(slot.name));
  if (!name.empty()) return {base.text.empty() ? name : base.text + "." + name, name};
  if (pattern_.nodes()[owner].type != &PyFunction_Type) return base;
  switch (slot.position) {
    case offsetof(PyFunctionObject, func_code): return {base.text + ".__code__", base.word};
    case offsetof(PyFunctionObject, func_defaults): return {base.text + ".__defaults__", base.word};
    case offsetof(PyFunctionObject, func_kwdefaults): return {base.text + ".__kwdefaults__", base.word};
    default: return base;
  }
}

Path Paths::of_item(NodeId owner, Py_ssize_t position) const {
  if (cell_names_[owner]) {
    const std::string name(state::text_of(PyTuple_GET_ITEM(cell_names_[owner].ptr(), position)));
    return {name, name};
  }
  const Pattern::Node& node = pattern_.nodes()[owner];
  Path path = paths_[owner];
  if (!state::is_mapping(node.items)) {
    path.text += c10::str("[", position, "]");
  } else if (position % 2 == 0) {
    path.text = c10::str("list(", path.text, ")[", position / 2, "]");
  } else if (PyObject* key = node.item_edges[position - 1].leaf; !key || !state::is_value(key)) {
    path.text = c10::str("list(", path.text, ".values())[", position / 2, "]");
  } else if (const std::string name(state::text_of(key)); !name.empty() && is_registry(path.word)) {
    const std::string module = path.text.substr(0, path.text.rfind('.'));
    path = {std::isdigit(static_cast<unsigned char>(name.front())) ? c10::str(module, "[", name, "]")
                                                                   : c10::str(module, ".", name),
            name};
  } else {
    path.text += "[" + show(key) + "]";
  }
  return path;
}

void Paths::note_closure(const Pattern::Node& function) {
  const Pattern::Edge* closure = function_member(function, offsetof(PyFunctionObject, func_closure));
  if (!closure || closure->node == kLeaf) return;
  PyObject* code = function_member(function, offsetof(PyFunctionObject, func_code))->leaf;
  cell_names_[closure->node] = py::handle(code).attr("co_freevars");
}

std::string show(PyObject* object) {
  if (!object) return "absent";
  if (PyType_Check(object)) return "the class " + short_name(reinterpret_cast<PyTypeObject*>(object));
  if (state::is_value(object)) {
    if (const auto text = py::reinterpret_steal<py::object>(PyObject_Repr(object))) {
      const py::object start = state::checked(PyUnicode_Substring(text.ptr(), 0, kMaxShownLength));
      return c10::str(state::text_of(start.ptr()), PyUnicode_GET_LENGTH(text.ptr()) > kMaxShownLength ? "..." : "");
    }
    // Python refuses to print an int of thousands of digits.
    if (!PyErr_ExceptionMatches(PyExc_ValueError)) throw py::error_already_set();
    PyErr_Clear();
  }
  return show(Py_TYPE(object));
}

std::string show(PyTypeObject* type) {
  const std::string name = short_name(type);
  return (name.find_first_of("aeiouAEIO") == 0 ? "an " : "a ") + name;
}

const Pattern::Edge* function_member(const Pattern::Node& node, size_t offset) {
  const state::Slot member{state::Place::Member, static_cast<Py_ssize_t>(offset)};
  const auto found = std::ranges::find(node.slot_edges, member, &Pattern::Edge::slot);
  return node.type != &PyFunction_Type || found == node.slot_edges.end() ? nullptr : &*found;
}

}  // namespace fusee::explain
