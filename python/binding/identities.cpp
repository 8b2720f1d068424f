#include "binding/identities.h"

#include <algorithm>

namespace fusee::binding {
namespace {

constexpr size_t kMaxObjects = 100'000;

}  // namespace

Reachable::Reachable(std::span<PyObject* const> roots, const state::Snapshot* known) : known_(known) {
  for (PyObject* root : roots) add(root);
  for (; !pending_.empty(); pending_.pop()) expand(pending_.front());
}

void Reachable::add(PyObject* object) {
  if (!object || !PyObject_IS_GC(object) || PyType_Check(object) || PyModule_Check(object)) return;
  if (known_ && known_->find(object) != state::kLeaf) return;
  if (seen_.size() < kMaxObjects && seen_.insert(object).second) pending_.push(object);
}

void Reachable::expand(PyObject* object) {
  if (PyFunction_Check(object)) {
    add(PyFunction_GET_CLOSURE(object));
    add(PyFunction_GET_DEFAULTS(object));
    return;
  }
  const state::Role role = state::anatomy_of(object).role;
  if (role == state::Role::Tensor || role == state::Role::Unique) return add(state::attributes_of(object));
  if (!state::is_structural(role)) return;
  const visitproc visit = [](PyObject* child, void* search) {
    static_cast<Reachable*>(search)->add(child);
    return 0;
  };
  Py_TYPE(object)->tp_traverse(object, visit, this);
}

Reachable find_identities(const state::Snapshot& snapshot) {
  state::Objects roots;
  for (const state::Record& record : snapshot.records()) {
    if (!record.is_argument()) {
      if (record.anatomy.role != state::Role::Namespace) roots.push_back(record.object.ptr());
      continue;
    }
    for (size_t i = 0; i < record.items.size(); ++i) {
      if (is_key(record.anatomy.items, i)) roots.push_back(record.items[i].value.ptr());
    }
  }
  return Reachable(roots);
}

bool is_known_as_key(const state::Snapshot& snapshot, state::RecordId id) {
  return std::ranges::any_of(snapshot.sites(), [&](const state::Site& site) {
    return site.owner != state::kLeaf && site.is_item && snapshot.entry_at(site).record == id &&
           is_key(snapshot.records()[site.owner].anatomy.items, site.index);
  });
}

}  // namespace fusee::binding
