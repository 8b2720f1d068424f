#include "binding/sweep.h"

#include "binding/identities.h"

namespace fusee::binding {

void Sweep::clean(const state::Change& change) {
  const state::Record& record = snapshot_.records()[change.record];
  clean_parts(record.object.ptr(), change.in_items ? record.anatomy.items : state::Items::None, change.slots);
  clean_pending();
}

py::object Sweep::cleaned(PyObject* object) {
  const py::object replacement = replacement_for(object);
  clean_pending();
  return replacement ? replacement : state::borrowed(object);
}

py::object Sweep::replacement_for(PyObject* object) {
  if (!object) return {};
  py::object replacement = replace_(object);
  const bool is_new = !replacement && snapshot_.find(object) == state::kLeaf;
  if (is_new && state::is_structural(state::anatomy_of(object).role) && seen_.insert(object).second) {
    pending_.push_back(state::borrowed(object));
  }
  return replacement;
}

void Sweep::clean_parts(PyObject* object, state::Items items, std::span<const state::Slot> slots) {
  state::Objects scratch;
  const auto now = state::read_items(object, items, scratch);
  for (size_t i = 0; i < now.size(); ++i) {
    if (is_key(items, i)) continue;
    const py::object replacement = replacement_for(now[i]);
    if (replacement) state::write_item(object, items, static_cast<Py_ssize_t>(i), replacement.ptr());
  }
  for (const state::Slot& slot : slots) {
    const py::object replacement = replacement_for(state::read_slot(object, slot));
    if (replacement) state::write_slot(object, slot, replacement.ptr());
  }
}

void Sweep::clean_pending() {
  while (!pending_.empty()) {
    const py::object object = std::move(pending_.back());
    pending_.pop_back();
    const state::Anatomy anatomy = state::anatomy_of(object.ptr());
    if (anatomy.role == state::Role::Function) replacement_for(PyFunction_GET_CLOSURE(object.ptr()));
    clean_parts(object.ptr(), anatomy.items, state::slots_of(object.ptr(), anatomy));
  }
}

}  // namespace fusee::binding
