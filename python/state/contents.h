// What an object holds at one moment, to tell later whether that has changed, and to put it back.
#pragma once

#include <span>
#include <vector>

#include "state/parts.h"

namespace fusee::state {

class Contents {
 public:
  /// Its items, members and attributes. A new attribute is a change.
  explicit Contents(PyObject* object);
  /// Only these parts of it.
  Contents(PyObject* object, Items items, std::span<const Slot> slots);

  bool has_changed() const { return have_items_changed() || !changed_slots().empty(); }
  std::vector<Slot> changed_slots() const;
  void restore() const;
  PyObject* object() const { return object_.ptr(); }

 private:
  struct Held {
    Slot slot;
    py::object name;
    py::object value;
  };

  bool have_items_changed() const;
  const Held* find(const Slot& slot) const;

  py::object object_;
  Items items_;
  std::vector<py::object> item_values_;
  std::vector<Held> slots_;
  bool is_whole_ = false;
};

}  // namespace fusee::state
