// Makes a pattern (pattern.h) from a snapshot.
#include <algorithm>

#include "state/pattern.h"

namespace fusee::state {

class Pattern::Builder {
 public:
  Builder(Pattern& pattern, const Snapshot& snapshot, Keeper& keeper)
      : pattern_(pattern), snapshot_(snapshot), records_(snapshot.records()), keeper_(keeper) {}

  void build(std::span<const Varying> varying) {
    const std::vector<Zone> zones = find_zones();
    pattern_.node_of_.assign(records_.size(), kLeaf);
    std::vector<RecordId> order;
    const auto number = [&](Zone zone) {
      for (RecordId id = 0; id < std::ssize(records_); ++id) {
        if (zones[id] != zone || (zone == Zone::Far && is_only_identity(records_[id]))) continue;
        pattern_.node_of_[id] = static_cast<NodeId>(order.size());
        order.push_back(id);
      }
      return static_cast<NodeId>(order.size());
    };
    pattern_.first_anchor_ = number(Zone::Argument);
    pattern_.first_far_ = number(Zone::Anchor);
    number(Zone::Far);

    pattern_.arguments_ = edges(snapshot_.arguments());
    for (const RecordId id : order) pattern_.nodes_.push_back(node(records_[id]));
    for (const Varying& value : varying) add_reading(value);
    find_dependants();
  }

 private:
  enum class Zone : uint8_t { Argument, Anchor, Far };

  template <typename Visit>
  static void for_each_child(const std::vector<Entry>& entries, Visit visit) {
    for (const Entry& entry : entries) {
      if (entry.record != kLeaf) visit(entry.record);
    }
  }

  template <typename Visit>
  static void for_each_child(const Record& record, Visit visit) {
    for_each_child(record.items, visit);
    for_each_child(record.slots, visit);
  }

  /// An argument that the state reaches too is part of the state.
  std::vector<Zone> find_zones() const {
    std::vector<Zone> zones(records_.size(), Zone::Argument);
    std::vector<RecordId> pending;
    const auto make_far = [&](RecordId id) {
      if (std::exchange(zones[id], Zone::Far) == Zone::Argument) pending.push_back(id);
    };
    for (RecordId id = 0; id < std::ssize(records_); ++id) {
      if (!records_[id].is_argument()) make_far(id);
    }
    while (!pending.empty()) {
      const RecordId id = pending.back();
      pending.pop_back();
      for_each_child(records_[id], make_far);
    }

    const auto anchor = [&](RecordId id) {
      if (zones[id] == Zone::Far) zones[id] = Zone::Anchor;
    };
    for_each_child(snapshot_.arguments(), anchor);
    for (RecordId id = 0; id < std::ssize(records_); ++id) {
      if (zones[id] == Zone::Argument) for_each_child(records_[id], anchor);
    }
    return zones;
  }

  /// Most functions that are reached never run, and their pointer is all that needs checking.
  static bool is_only_identity(const Record& record) {
    const auto is_attribute = [](const Entry& entry) { return entry.slot.place == Place::Attribute; };
    if (record.anatomy.role == Role::Function) {
      return !record.is_entered && std::ranges::none_of(record.slots, is_attribute);
    }
    return record.anatomy.role == Role::Unique && !record.attributes && record.slots.empty();
  }

  std::vector<Edge> edges(const std::vector<Entry>& entries) {
    std::vector<Edge> result;
    for (const Entry& entry : entries) {
      const NodeId node = entry.record == kLeaf ? kLeaf : pattern_.node_of_[entry.record];
      keeper_.keep(entry.slot.name);
      result.push_back({entry.slot, node, node == kLeaf ? keeper_.keep(entry.value) : nullptr});
    }
    return result;
  }

  void add_reading(const Varying& value) {
    const Site& site = value.site;
    const NodeId owner = site.owner == kLeaf ? kLeaf : pattern_.node_of_[site.owner];
    Node* node = owner == kLeaf ? nullptr : &pattern_.nodes_[owner];
    Edge& edge = (!node ? pattern_.arguments_ : (site.is_item ? node->item_edges : node->slot_edges))[site.index];
    edge.varies = true;
    pattern_.readings_.push_back({owner, edge.slot, keeper_.keep(value.stencil)});
  }

  void find_dependants() {
    std::vector<Node>& nodes = pattern_.nodes_;
    std::vector<c10::SmallVector<NodeId, 2>> parents(nodes.size());
    for (NodeId id = 0; id < std::ssize(nodes); ++id) {
      for (const std::vector<Edge>* edges : {&nodes[id].item_edges, &nodes[id].slot_edges}) {
        for (const Edge& edge : *edges) {
          if (edge.node != kLeaf) parents[edge.node].push_back(id);
        }
      }
    }
    for (NodeId id = pattern_.first_far_; id < std::ssize(nodes); ++id) {
      if (!nodes[id].root && parents[id].size() == 1) nodes[parents[id].front()].dependants.push_back(id);
    }
  }

  Attributes attributes(const Record& record) {
    if (!record.is_open()) return {};
    PyObject* dict = record.attributes.ptr();
    return {true, record.reach, PyDict_GET_SIZE(dict), snapshot_.names()->count_covered(dict, record.reach),
            keeper_.keep(last_key(dict))};
  }

  Node node(const Record& record) {
    auto* type = reinterpret_cast<PyTypeObject*>(keeper_.keep(record.type));
    return {.root = record.is_root ? keeper_.keep(record.object) : nullptr,
            .type = type,
            .is_namespace = record.anatomy.role == Role::Namespace,
            .items = record.anatomy.items,
            .item_count = record.item_count,
            .item_edges = edges(record.items),
            .slot_edges = edges(record.slots),
            .attributes = attributes(record)};
  }

  Pattern& pattern_;
  const Snapshot& snapshot_;
  const std::deque<Record>& records_;
  Keeper& keeper_;
};

Pattern::Pattern(const Snapshot& snapshot, std::span<const Varying> varying, Keeper& keeper)
    : names_(snapshot.names()) {
  Builder(*this, snapshot, keeper).build(varying);
}

}  // namespace fusee::state
