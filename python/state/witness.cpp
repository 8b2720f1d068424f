#include "state/witness.h"

#include <algorithm>

namespace fusee::state {

void Witness::clear() {
  words_.clear();
  starts_.clear();
  kept_.clear();
  is_complete_ = true;
}

void Witness::note(PyObject* object, Items items) {
  note_word(&object->ob_type);
  note_items(object, items);
  if (PyObject** dict = dict_slot(object)) {
    note_word(dict);
    if (*dict) note_word(dict_version(*dict));
  }
}

void Witness::note(PyObject* owner, const Slot& slot) {
  if (slot.place == Place::Member) note_word(member_of(owner, slot));
}

bool Witness::renew(size_t section, c10::function_ref<bool()> note_again) {
  const size_t count = words_.size();
  const size_t end = section + 1 < starts_.size() ? starts_[section + 1] : count;
  // The values that old words kept are let go only by `clear`.
  if (kept_.size() > count || !note_again() || !is_complete_) return false;
  if (words_.size() - count != end - starts_[section]) return false;
  std::ranges::copy(std::span(words_).subspan(count), &words_[starts_[section]]);
  words_.resize(count);
  return true;
}

void Witness::disown(size_t section) {
  static constexpr uint64_t kZero = 0;
  words_[starts_[section]] = {&kZero, 1};
}

size_t Witness::section_of(size_t word) const { return std::ranges::upper_bound(starts_, word) - starts_.begin() - 1; }

void Witness::note_items(PyObject* container, Items items) {
  switch (items) {
    case Items::None: return;
    case Items::Deque: return give_up();
    case Items::Dict: return note_word(dict_version(container));
    case Items::OrderedDict:
      note_word(dict_version(container));
      if (PyDict_GET_SIZE(container) > 1) note_word(order_version(container));
      return;
    case Items::Tuple:
    case Items::List:
      note_word(&reinterpret_cast<PyVarObject*>(container)->ob_size);
      if (items == Items::List) note_word(&reinterpret_cast<PyListObject*>(container)->ob_item);
      for (Py_ssize_t i = 0; i < Py_SIZE(container); ++i) {
        note_word(PySequence_Fast_ITEMS(container) + i);
      }
      return;
    case Items::Set: {
      const auto* set = reinterpret_cast<PySetObject*>(container);
      note_word(&set->used);
      note_word(&set->mask);
      note_word(&set->table);
      for (const setentry& entry : std::span(set->table, set->mask + 1)) {
        if (entry.key) note_word(&entry.key);
      }
    }
  }
}

}  // namespace fusee::state
