#include "subclasses/attributes.h"

#include <c10/util/StringUtil.h>
#include <fusee/error.h>

#include <algorithm>

#include "state/hazards.h"
#include "state/tensors.h"
#include "state/value.h"
#include "symbolic/operand.h"

namespace fusee::subclasses {
namespace {

Py_ssize_t count_attributes(PyObject* wrapper) {
  PyObject* dict = state::attributes_of(wrapper);
  Py_ssize_t count = 0;
  Py_ssize_t position = 0;
  for (PyObject* name = nullptr; dict && PyDict_Next(dict, &position, &name, nullptr);) {
    count += !state::is_torch_note(name);
  }
  return count;
}

bool is_compared_by_equality(PyObject* value) {
  if (!value || state::is_value(value) || state::is_tensor(value) || PyTuple_Check(value)) return false;
  const PyTypeObject* type = Py_TYPE(value);
  return type->tp_richcompare != PyBaseObject_Type.tp_richcompare && type->tp_hash != PyObject_HashNotImplemented;
}

/// A module counts as one.
bool has_tensor(const state::Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.records(), [](const state::Record& record) {
    return record.reach == state::Reach::Network || record.anatomy.role == state::Role::Tensor;
  });
}

}  // namespace

Attributes::Attributes(PyObject* wrapper, std::span<const py::object> parts) : count_(count_attributes(wrapper)) {
  state::Keeper keeper(kept_);
  state::Snapshot snapshot(true);
  for (const state::Slot& slot : state::slots_of(wrapper, state::anatomy_of(wrapper))) {
    if (state::is_torch_note(slot.name)) continue;
    keeper.keep(slot.name);
    Attribute& attribute = attributes_.emplace_back(Attribute{slot});
    PyObject* value = state::read_slot(wrapper, slot);
    if (std::ranges::any_of(parts, [&](const py::object& part) { return part.ptr() == value; })) continue;

    attribute.value = value ? keeper.keep(without_symbols(value)) : nullptr;
    attribute.test = is_compared_by_equality(attribute.value) ? Test::Equality : Test::Structure;
    if (attribute.test == Test::Structure) snapshot.add_argument(attribute.value);
    if (has_tensor(snapshot)) {
      throw Error(c10::str("uses a ", state::class_name(wrapper), ", whose __tensor_flatten__ leaves out a tensor in .",
                           state::text_of(slot.name), ". Add that tensor to the names that it returns."));
    }
  }
  pattern_.emplace(snapshot, std::span<const state::Varying>(), keeper);
}

bool Attributes::fit(PyObject* wrapper) const {
  PyObject* dict = state::attributes_of(wrapper);
  if ((!dict || PyDict_GET_SIZE(dict) != count_) && count_attributes(wrapper) != count_) return false;
  const bool are_equal = std::ranges::all_of(attributes_, [&](const Attribute& attribute) {
    if (attribute.test != Test::Equality) return true;
    const py::object value = state::borrowed(state::read_slot(wrapper, attribute.slot));
    return value && Py_TYPE(value.ptr()) == Py_TYPE(attribute.value) && value.equal(py::handle(attribute.value));
  });
  state::Objects values;
  for (const Attribute& attribute : attributes_) {
    if (attribute.test == Test::Structure) values.push_back(state::read_slot(wrapper, attribute.slot));
  }
  state::Match match;
  runtime::Words numbers;
  return are_equal && pattern_->match(values, match, numbers);
}

void Attributes::complete(PyObject* wrapper) const {
  for (const Attribute& attribute : attributes_) {
    if (attribute.value && !state::read_slot(wrapper, attribute.slot)) {
      state::write_slot(wrapper, attribute.slot, attribute.value);
    }
  }
}

py::object without_symbols(py::handle object) {
  py::object result = symbolic::pinned(object);
  if (state::is_value(result.ptr())) return result;
  state::Snapshot snapshot(true);
  snapshot.add_argument(result.ptr());
  for (const state::Site& site : snapshot.sites()) {
    const py::object& value = snapshot.entry_at(site).value;
    if (value && symbolic::is_symbol(value)) symbolic::pinned(value);
  }
  return result;
}

}  // namespace fusee::subclasses
