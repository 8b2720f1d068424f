#include "state/changes.h"

#include <algorithm>
#include <array>

#include "state/tensors.h"
#include "state/value.h"

namespace fusee::state {
namespace {

PyObject* value_of(const Entry& entry) { return entry.shown(); }

bool items_changed(const Record& record) {
  if (count_items(record.object.ptr(), record.anatomy.items) != record.item_count) return true;
  if (record.is_oversized()) return false;
  Objects scratch;
  const auto items = read_items(record.object.ptr(), record.anatomy.items, scratch);
  return !std::ranges::equal(record.items, items, interchangeable, value_of);
}

/// The same keys and values in the same order, as nearly all objects have. It needs no look-up.
bool is_untouched(PyObject* before, PyObject* now) {
  if (!now || PyDict_GET_SIZE(before) != PyDict_GET_SIZE(now)) return false;
  std::array<Py_ssize_t, 2> positions{};
  std::array<PyObject*, 2> keys{}, values{};
  while (PyDict_Next(before, &positions[0], &keys[0], &values[0])) {
    PyDict_Next(now, &positions[1], &keys[1], &values[1]);
    if (keys[0] != keys[1] || values[0] != values[1]) return false;
  }
  return true;
}

/// Imports and warnings add to modules and classes, so there only the names that code used count. An instance may have
/// been written through `setattr`, under any name.
void find_unfollowed_changes(const Record& record, const Names& names, std::vector<Slot>& slots) {
  PyObject* before = record.attributes.ptr();
  PyObject* now = attributes_of(record.object.ptr());
  if (is_untouched(before, now)) return;
  const auto compare = [&](PyObject* dict, PyObject* other) {
    Py_ssize_t position = 0;
    for (PyObject *key = nullptr, *value = nullptr; dict && PyDict_Next(dict, &position, &key, &value);) {
      if (interchangeable(value, other ? PyDict_GetItem(other, key) : nullptr) || is_torch_note(key)) continue;
      if (record.reach <= Reach::Shared && !names.covers(key, value, record.reach)) continue;
      if (std::ranges::find(slots, key, &Slot::name) == slots.end()) slots.push_back({Place::Attribute, 0, key});
    }
  };
  compare(now, before);
  compare(before, now);
}

Change change_in(const Record& record, const Names& names) {
  Change change;
  change.in_items = items_changed(record);
  // First, as this finds new attributes in the order in which they were made.
  if (record.is_open()) find_unfollowed_changes(record, names, change.slots);
  for (const Entry& entry : record.slots) {
    const bool is_compared = record.is_open() && entry.slot.place == Place::Attribute &&
                             std::ranges::find(change.slots, entry.slot.name, &Slot::name) != change.slots.end();
    if (!is_compared && !interchangeable(value_of(entry), read_slot(record.object.ptr(), entry.slot))) {
      change.slots.push_back(entry.slot);
    }
  }
  return change;
}

PyObject* value_before(const Record& record, const Slot& slot) {
  if (slot.place == Place::Attribute) return PyDict_GetItem(record.attributes.ptr(), slot.name);
  return value_of(*std::ranges::find_if(record.slots, [&](const Entry& entry) {
    return entry.slot.place == slot.place && entry.slot.position == slot.position;
  }));
}

/// Whether it could not have come from the call's tensors.
bool is_inert(PyObject* object) {
  const Role role = anatomy_of(object).role;
  return (!is_structural(role) && role != Role::Symbol) || role == Role::Function;
}

bool only_gained_inert_items(const Record& record) {
  if (!is_mapping(record.anatomy.items) && record.anatomy.items != Items::Set) return false;
  Objects scratch;
  const auto items = read_items(record.object.ptr(), record.anatomy.items, scratch);
  if (record.is_oversized() || std::ssize(items) < record.item_count) return false;
  if (record.anatomy.items == Items::Set) {
    const auto remains = [&](const Entry& entry) { return std::ranges::find(items, value_of(entry)) != items.end(); };
    return std::ranges::all_of(record.items, remains) && std::ranges::all_of(items, is_inert);
  }
  return std::ranges::equal(record.items, items.first(record.item_count), interchangeable, value_of) &&
         std::ranges::all_of(items.subspan(record.item_count), is_inert);
}

bool is_filled_cache(const Record& record, const Change& change) {
  const auto is_filled = [&](const Slot& slot) {
    if (slot.place != Place::Attribute) return false;
    PyObject* before = value_before(record, slot);
    PyObject* now = read_slot(record.object.ptr(), slot);
    return (!before || before == Py_None) && now && is_inert(now);
  };
  const auto has_stand_in = [](const Entry& entry) { return static_cast<bool>(entry.stand_in); };
  if (std::ranges::any_of(record.items, has_stand_in) || std::ranges::any_of(record.slots, has_stand_in)) return false;
  return record.is_in_package && !record.is_argument() && std::ranges::all_of(change.slots, is_filled) &&
         (!change.in_items || only_gained_inert_items(record));
}

}  // namespace

std::vector<Change> find_changes(Snapshot& snapshot) {
  std::vector<Change> changes;
  for (RecordId id = 0; id < std::ssize(snapshot.records()); ++id) {
    const Record& record = snapshot.records()[id];
    Change change = change_in(record, *snapshot.names());
    if (!change.in_items && change.slots.empty()) continue;
    if (is_filled_cache(record, change)) {
      snapshot.retake(id);
    } else {
      change.record = id;
      changes.push_back(std::move(change));
    }
  }
  return changes;
}

void undo(const Snapshot& snapshot, const Change& change) {
  const Record& record = snapshot.records()[change.record];
  if (change.in_items && !record.is_oversized()) {
    Objects items;
    std::ranges::transform(record.items, std::back_inserter(items), value_of);
    write_items(record.object.ptr(), record.anatomy.items, items);
  }
  for (const Slot& slot : change.slots) write_slot(record.object.ptr(), slot, value_before(record, slot));
}

}  // namespace fusee::state
