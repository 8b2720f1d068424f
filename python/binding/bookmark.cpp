#include "binding/bookmark.h"

#include <algorithm>

#include "state/hazards.h"

namespace fusee::binding {

Bookmark::Bookmark(state::Snapshot& snapshot, std::vector<state::Change> changes, std::span<const py::object> made)
    : snapshot_(snapshot), changes_(std::move(changes)) {
  for (const state::Change& change : changes_) {
    const state::Record& record = snapshot.records()[change.record];
    contents_.emplace_back(record.object.ptr(), change.in_items ? record.anatomy.items : state::Items::None,
                           change.slots);
  }
  for (const py::object& object : made) contents_.emplace_back(object.ptr());
}

std::optional<std::string> Bookmark::find_write() const {
  const std::vector<state::Change> changes = state::find_changes(snapshot_);
  const auto unknown = std::ranges::find_if(changes, [&](const state::Change& change) { return !is_known(change); });
  const auto changed = std::ranges::find_if(contents_, &state::Contents::has_changed);
  if (unknown == changes.end() && changed == contents_.end()) return std::nullopt;

  PyObject* written = unknown != changes.end() ? snapshot_.records()[unknown->record].object.ptr() : changed->object();
  return state::class_name(written);
}

void Bookmark::go_back() const {
  for (const state::Change& change : state::find_changes(snapshot_)) state::undo(snapshot_, change);
  for (const state::Contents& contents : contents_) contents.restore();
}

bool Bookmark::is_known(const state::Change& change) const {
  const auto known = std::ranges::find(changes_, change.record, &state::Change::record);
  const auto has = [&](const state::Slot& slot) { return std::ranges::count(known->slots, slot) > 0; };
  return known != changes_.end() && (known->in_items || !change.in_items) && std::ranges::all_of(change.slots, has);
}

}  // namespace fusee::binding
