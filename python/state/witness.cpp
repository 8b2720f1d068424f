#include "state/witness.h"

namespace fusee::state {

void Witness::clear() {
  words_.clear();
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
  if (slot.place == Place::Gradient) give_up();
}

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
