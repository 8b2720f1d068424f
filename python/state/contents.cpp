#include "state/contents.h"

#include <algorithm>

#include "state/anatomy.h"
#include "state/value.h"

namespace fusee::state {

Contents::Contents(PyObject* object)
    : Contents(object, anatomy_of(object).items, slots_of(object, anatomy_of(object))) {
  is_whole_ = true;
}

Contents::Contents(PyObject* object, Items items, std::span<const Slot> slots)
    : object_(borrowed(object)), items_(items) {
  Objects scratch;
  for (PyObject* item : read_items(object, items, scratch)) item_values_.push_back(borrowed(item));
  for (const Slot& slot : slots) slots_.push_back({slot, borrowed(slot.name), borrowed(read_slot(object, slot))});
}

std::vector<Slot> Contents::changed_slots() const {
  std::vector<Slot> changed;
  for (const Held& held : slots_) {
    if (!interchangeable(held.value.ptr(), read_slot(object(), held.slot))) changed.push_back(held.slot);
  }
  if (!is_whole_) return changed;
  for (const Slot& slot : slots_of(object(), anatomy_of(object()))) {
    if (!find(slot)) changed.push_back(slot);
  }
  return changed;
}

void Contents::restore() const {
  if (have_items_changed()) {
    Objects items;
    for (const py::object& item : item_values_) items.push_back(item.ptr());
    write_items(object(), items_, items);
  }
  for (const Slot& slot : changed_slots()) {
    const Held* held = find(slot);
    write_slot(object(), slot, held ? held->value.ptr() : nullptr);
  }
}

bool Contents::have_items_changed() const {
  Objects scratch;
  const auto pointer_of = [](const py::object& item) { return item.ptr(); };
  return !std::ranges::equal(item_values_, read_items(object(), items_, scratch), interchangeable, pointer_of);
}

const Contents::Held* Contents::find(const Slot& slot) const {
  const auto found = std::ranges::find(slots_, slot, &Held::slot);
  return found == slots_.end() ? nullptr : &*found;
}

}  // namespace fusee::state
