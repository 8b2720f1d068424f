// Matches a call against a pattern (pattern.h).
#include <algorithm>

#include "state/number.h"
#include "state/pattern.h"
#include "state/value.h"

namespace fusee::state {
namespace {

constexpr size_t kMaxVerdicts = 64;

/// Sorts the objects. Two that were distinct in the trace must be so now: a write to one would show in the other.
bool sort_and_check_distinct(std::span<PyObject*> objects) {
  std::ranges::sort(objects);
  return std::ranges::adjacent_find(objects) == objects.end();
}

void replace_sorted(std::vector<PyObject*>& objects, PyObject* before, PyObject* now) {
  objects.erase(std::ranges::lower_bound(objects, before));
  objects.insert(std::ranges::lower_bound(objects, now), now);
}

}  // namespace

/// Checks nodes in order. The first edge to a node decides its object, and every other edge must agree.
class Pattern::Walk {
 public:
  Walk(const Pattern& pattern, PyObject** objects, Witness* witness = nullptr)
      : pattern_(pattern), objects_(objects), witness_(witness) {}

  bool check_edges(std::span<const Edge> edges, std::span<PyObject* const> values) {
    return std::ranges::equal(edges, values, [&](const Edge& edge, PyObject* value) { return check(edge, value); });
  }

  bool check_node(NodeId id) {
    const Node& node = pattern_.nodes_[id];
    PyObject* object = objects_[id];
    const bool has_type = Py_TYPE(object) == node.type;
    if (witness_) witness_->note(object, node.is_namespace ? Items::Dict : (has_type ? node.items : Items::None));
    return has_type && (!node.root || node.root == object) && check_items(node, object) && check_slots(node, object);
  }

 private:
  bool check(const Edge& edge, PyObject* value) {
    if (edge.node == kLeaf) {
      if (value == edge.leaf || edge.varies) return true;
      if (witness_ && value && is_value(value)) witness_->keep(value);
      return interchangeable(edge.leaf, value);
    }
    PyObject*& object = objects_[edge.node];
    if (!object) object = value;
    return value && object == value;
  }

  bool check_items(const Node& node, PyObject* object) {
    if (node.items == Items::None) return true;
    if (count_items(object, node.items) != node.item_count) return false;
    return node.item_edges.empty() || check_edges(node.item_edges, read_items(object, node.items, scratch_));
  }

  bool check_slots(const Node& node, PyObject* object) {
    PyObject* dict = node.attributes.is_open || node.is_namespace ? attributes_of(object) : nullptr;
    const uint64_t* version = dict ? dict_version(dict) : nullptr;
    const bool is_verified = version && *version == node.attributes.verified;
    for (const Edge& edge : node.slot_edges) {
      if (edge.varies || (is_verified && edge.slot.place == Place::Attribute && edge.node == kLeaf)) continue;
      if (witness_) witness_->note(object, edge.slot);
      if (!check(edge, read_slot(object, edge.slot))) return false;
    }
    if (!is_verified && node.attributes.is_open && has_new_attribute(node.attributes, dict)) return false;
    if (version) node.attributes.verified = *version;
    return true;
  }

  /// Given that the dict still has those that it had.
  bool has_new_attribute(const Attributes& before, PyObject* dict) const {
    const Py_ssize_t count = dict ? PyDict_GET_SIZE(dict) : 0;
    if (count == before.count && (count == before.covered || last_key(dict) == before.last_key)) return false;
    return pattern_.names_->count_covered(dict, before.reach) != before.covered;
  }

  const Pattern& pattern_;
  PyObject** objects_;
  Witness* witness_;
  Objects scratch_;
};

bool Pattern::match(std::span<PyObject* const> arguments, Match& match, runtime::Words& numbers) const {
  return match_objects(arguments, match) && std::ranges::all_of(readings_, [&](const Reading& reading) {
           return read_numbers(reading.stencil, read(reading, arguments, match), numbers);
         });
}

std::optional<std::vector<PyObject*>> Pattern::match_state(std::span<PyObject* const> first_arguments) const {
  std::vector<PyObject*> objects(nodes_.size());
  std::ranges::transform(nodes_, objects.begin(), &Node::root);
  Walk walk(*this, objects.data());
  const auto first_edges = std::span(arguments_).first(std::min(first_arguments.size(), arguments_.size()));
  if (!walk.check_edges(first_edges, first_arguments)) return std::nullopt;
  // Without the arguments, an anchor is reached only after its turn.
  std::vector<bool> is_checked(nodes_.size());
  for (bool goes_on = true; std::exchange(goes_on, false);) {
    for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
      if (!objects[id] || is_checked[id]) continue;
      if (!walk.check_node(id)) return std::nullopt;
      is_checked[id] = goes_on = true;
    }
  }
  std::vector<PyObject*> found = objects;
  std::erase(found, nullptr);
  return sort_and_check_distinct(found) ? std::optional(std::move(objects)) : std::nullopt;
}

PyObject* Pattern::read(const Reading& reading, std::span<PyObject* const> arguments, const Match& match) const {
  if (reading.owner == kLeaf) return arguments[reading.slot.position];
  if (reading.slot.place != Place::Item) return read_slot(match[reading.owner], reading.slot);
  return read_item(match[reading.owner], nodes_[reading.owner].items, reading.slot.position);
}

bool Pattern::match_objects(std::span<PyObject* const> arguments, Match& match) const {
  Objects& near = match.near_;
  near.assign(first_far_, nullptr);
  Walk walk(*this, near.data());
  if (!walk.check_edges(arguments_, arguments)) return false;
  for (NodeId id = 0; id < first_anchor_; ++id) {
    if (!walk.check_node(id)) return false;
  }

  const Verdict& verdict = judge_state(near);
  if (!verdict.matches) return false;
  match.far_ = verdict.objects.data();

  Objects own(near.begin(), near.begin() + first_anchor_);
  const auto is_in_state = [&](PyObject* object) { return std::ranges::binary_search(verdict.sorted, object); };
  return (own.size() < 2 || sort_and_check_distinct(own)) && std::ranges::none_of(own, is_in_state);
}

const Pattern::Verdict& Pattern::judge_state(const Objects& near) const {
  auto known = std::ranges::find_if(verdicts_, [&](const Verdict& verdict) {
    return std::equal(near.begin() + first_anchor_, near.end(), verdict.objects.begin() + first_anchor_);
  });
  if (known != verdicts_.end() && still_stands(*known)) return *known;

  // A walk may hash a key, and so run Python and let another thread in: it works on a verdict that none can see.
  Verdict verdict;
  if (known == verdicts_.end() && verdicts_.size() == kMaxVerdicts) known = verdicts_.begin();
  if (known != verdicts_.end()) {
    verdict = std::move(*known);
    verdicts_.erase(known);
  }
  walk_state(near, verdict);
  return verdicts_.emplace_back(std::move(verdict));
}

/// After false, the verdict is of no use.
bool Pattern::still_stands(Verdict& verdict) const {
  if (!verdict.witness.is_complete()) return false;
  std::optional<size_t> section = verdict.witness.find_change(0);
  if (!section || !verdict.matches) return !section;

  Objects newcomers;
  for (; section; section = verdict.witness.find_change(*section + 1)) {
    if (!mend(verdict, first_anchor_ + static_cast<NodeId>(*section), newcomers)) return false;
  }
  return std::ranges::all_of(
      newcomers, [&](PyObject* object) { return std::ranges::equal_range(verdict.sorted, object).size() == 1; });
}

/// Walks one node again. Its dependants that are now other objects come later in the witness, and are walked then.
bool Pattern::mend(Verdict& verdict, NodeId id, Objects& newcomers) const {
  const Node& node = nodes_[id];
  if (node.items == Items::OrderedDict) return false;  // Walking it may run Python.
  Objects before;
  for (const NodeId dependant : node.dependants) before.push_back(std::exchange(verdict.objects[dependant], nullptr));
  Walk walk(*this, verdict.objects.data(), &verdict.witness);
  if (!verdict.witness.renew(id - first_anchor_, [&] { return walk.check_node(id); })) return false;

  for (size_t i = 0; i < before.size(); ++i) {
    PyObject* now = verdict.objects[node.dependants[i]];
    if (now == before[i]) continue;
    verdict.witness.disown(node.dependants[i] - first_anchor_);
    replace_sorted(verdict.sorted, before[i], now);
    newcomers.push_back(now);
  }
  return true;
}

void Pattern::walk_state(const Objects& near, Verdict& verdict) const {
  verdict.matches = false;
  verdict.witness.clear();
  verdict.objects.assign(near.begin(), near.end());
  for (const Node& node : std::span(nodes_).subspan(first_far_)) verdict.objects.push_back(node.root);

  Walk walk(*this, verdict.objects.data(), &verdict.witness);
  for (NodeId id = first_anchor_; id < std::ssize(nodes_); ++id) {
    verdict.witness.start_section();
    if (!walk.check_node(id)) return;
  }
  verdict.sorted.assign(verdict.objects.begin() + first_anchor_, verdict.objects.end());
  verdict.matches = sort_and_check_distinct(verdict.sorted);
}

}  // namespace fusee::state
