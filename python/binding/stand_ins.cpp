#include "binding/stand_ins.h"

#include <torch/csrc/autograd/python_variable.h>

#include <algorithm>
#include <queue>
#include <unordered_set>

namespace fusee::binding {
namespace {

using state::Items;
using state::Record;
using state::RecordId;
using state::Role;

/// Finds the objects whose identity the function may look at: the keys of dicts, the members of sets, and whatever the
/// state holds. The snapshot cannot tell the last before the call, so this follows every reference that the garbage
/// collector would, short of modules, classes and globals.
class IdentitySearch {
 public:
  explicit IdentitySearch(const state::Snapshot& snapshot) {
    for (const Record& record : snapshot.records()) {
      if (record.is_argument()) {
        add_keys(record);
      } else if (record.anatomy.role != Role::Namespace) {
        add(record.object.ptr());
      }
    }
    for (; !pending_.empty(); pending_.pop()) expand(pending_.front());
  }

  bool found(PyObject* object) const { return seen_.contains(object); }

 private:
  static constexpr size_t kMaxObjects = 100'000;

  void add_keys(const Record& record) {
    const Items items = record.anatomy.items;
    if (items != Items::Set && !state::is_mapping(items)) return;
    for (size_t i = 0; i < record.items.size(); i += items == Items::Set ? 1 : 2) add(record.items[i].value.ptr());
  }

  void add(PyObject* object) {
    if (!object || !PyObject_IS_GC(object) || PyType_Check(object) || PyModule_Check(object)) return;
    if (seen_.size() < kMaxObjects && seen_.insert(object).second) pending_.push(object);
  }

  void expand(PyObject* object) {
    if (PyFunction_Check(object)) {
      add(PyFunction_GET_CLOSURE(object));
      add(PyFunction_GET_DEFAULTS(object));
      return;
    }
    const Role role = state::anatomy_of(object).role;
    if (role == Role::Tensor || !state::is_structural(role)) return;
    const visitproc visit = [](PyObject* child, void* search) {
      static_cast<IdentitySearch*>(search)->add(child);
      return 0;
    };
    Py_TYPE(object)->tp_traverse(object, visit, this);
  }

  std::unordered_set<PyObject*> seen_;
  std::queue<PyObject*> pending_;
};

/// A proxy is a plain tensor with no attributes.
bool is_bare(const Record& tensor) {
  return tensor.type.ptr() == THPVariableClass && (!tensor.attributes || py::len(tensor.attributes) == 0);
}

}  // namespace

StandIns::StandIns(const state::Snapshot& snapshot, tracing::Tracer& tracer) : snapshot_(snapshot) {
  const IdentitySearch identities(snapshot);
  for (RecordId id = 0; id < std::ssize(snapshot.records()); ++id) {
    const Record& record = snapshot.records()[id];
    PyObject* object = record.object.ptr();
    if (!record.is_argument() || !state::is_plain_tensor(object)) continue;
    const at::Tensor& tensor = THPVariable_Unpack(object);
    // A call that is already refused is left as it is: a jagged tensor, for one, knows its offsets by their identity.
    const bool keeps_identity = tracer.is_refused() || !is_bare(record) || identities.found(object);
    const at::Tensor passed = tracer.argument(tensor, keeps_identity);
    declared_.push_back(id);
    if (!passed.is_same(tensor)) add(id, state::checked(THPVariable_Wrap(passed)));
  }
}

RecordId StandIns::record_of(PyObject* object) const {
  const auto found = records_.find(object);
  return found == records_.end() ? state::kLeaf : found->second;
}

state::Objects StandIns::install() {
  replace_in_containers([&](PyObject* object) { return stand_in_for(object); });
  state::Objects arguments;
  for (const state::Entry& argument : snapshot_.arguments()) arguments.push_back(stand_in_for(argument.value.ptr()));
  return arguments;
}

void StandIns::withdraw() {
  replace_in_containers([&](PyObject* object) {
    const RecordId id = record_of(object);
    return id == state::kLeaf ? object : snapshot_.records()[id].object.ptr();
  });
  for (const auto& [id, stand_in] : stand_ins_) {
    PyObject* attributes = state::attributes_of(stand_in.ptr());
    if (!attributes) continue;
    for (const auto [name, value] : py::reinterpret_borrow<py::dict>(attributes)) {
      state::write_slot(snapshot_.records()[id].object.ptr(), {state::Place::Attribute, 0, name.ptr()}, value.ptr());
    }
  }
}

PyObject* StandIns::stand_in_for(PyObject* object) {
  const RecordId id = snapshot_.find(object);
  if (id == state::kLeaf) return object;
  if (const auto known = stand_ins_.find(id); known != stand_ins_.end()) return known->second.ptr();

  const Record& record = snapshot_.records()[id];
  if (!record.is_argument() || record.anatomy.items != Items::Tuple || !record.slots.empty()) return object;
  state::Objects items;
  for (const state::Entry& item : record.items) items.push_back(stand_in_for(item.value.ptr()));
  if (std::ranges::equal(items, std::span(PySequence_Fast_ITEMS(object), items.size()))) return object;
  add(id, state::make_tuple(Py_TYPE(object), items));
  return stand_ins_[id].ptr();
}

void StandIns::add(RecordId record, py::object stand_in) {
  records_[stand_in.ptr()] = record;
  stand_ins_[record] = std::move(stand_in);
}

template <typename Replace>
void StandIns::replace_in_containers(Replace replace) {
  for (const Record& record : snapshot_.records()) {
    if (!record.is_argument() || record.anatomy.items == Items::Tuple) continue;
    PyObject* container = record.object.ptr();

    state::Objects scratch;
    const auto items = state::read_items(container, record.anatomy.items, scratch);
    state::Objects replaced;
    std::ranges::transform(items, std::back_inserter(replaced), replace);
    if (!std::ranges::equal(items, replaced)) {
      const py::object kept = state::make_tuple(&PyTuple_Type, replaced);
      state::write_items(container, record.anatomy.items, replaced);
    }
    for (const state::Slot& slot : state::slots_of(container, record.anatomy)) {
      PyObject* value = state::read_slot(container, slot);
      if (PyObject* other = replace(value); other != value) state::write_slot(container, slot, other);
    }
  }
}

}  // namespace fusee::binding
