#include "binding/stand_ins.h"

#include <c10/util/hash.h>

#include "binding/identities.h"
#include "binding/sweep.h"
#include "state/number.h"
#include "state/tensors.h"
#include "symbolic/operand.h"

namespace fusee::binding {
namespace {

using state::Entry;
using state::kLeaf;
using state::Record;
using state::RecordId;
using state::Site;

/// The numbers of a longer container are data rather than settings, and stay constant.
constexpr Py_ssize_t kMaxVaryingItems = 1024;

/// A proxy has the class and the `__dict__` of its tensor, but no slots, and must not be finalised in its place.
/// Optimisers know parameters by their identity.
bool can_have_proxy(const Record& tensor) {
  PyObject* object = tensor.object.ptr();
  const bool has_slots = !tensor.anatomy.members.empty() && !state::is_wrapper_tensor(object);
  return !has_slots && !Py_TYPE(object)->tp_finalize &&
         !PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(ParameterClass));
}

}  // namespace

StandIns::StandIns(state::Snapshot& snapshot, tracing::Tracer& tracer, const Variation* variation, Company& company)
    : snapshot_(snapshot), tracer_(tracer), variation_(variation), company_(company) {
  const Reachable identities = find_identities(snapshot);
  for (const Site& site : snapshot.sites()) {
    const RecordId id = snapshot.entry_at(site).record;
    if (id == kLeaf || proxies_.contains(id)) continue;
    const Record& record = snapshot.records()[id];
    if (!record.is_argument() || !state::is_tensor(record.object.ptr())) continue;
    // A call that is already refused is left as it is: a jagged tensor, for one, knows its offsets by their identity.
    declare(id, origin_at(site),
            tracer.is_refused() || !can_have_proxy(record) || identities.objects().contains(record.object.ptr()));
  }
}

StandIns::~StandIns() {
  try {
    withdraw();
  } catch (py::error_already_set& error) {
    error.discard_as_unraisable("putting Python state back after a trace");
  }
}

RecordId StandIns::record_of(PyObject* object) const {
  const auto found = records_.find(object);
  return found == records_.end() ? kLeaf : found->second;
}

void StandIns::install() {
  while (seen_sites_ < snapshot_.sites().size()) {
    const Site site = snapshot_.sites()[seen_sites_++];
    const py::object stand_in = stand_in_for(site);
    if (!stand_in || (site.owner != kLeaf && !company_.claim(snapshot_.records()[site.owner].object.ptr()))) continue;
    replaced_.push_back(site);
    snapshot_.show(site, stand_in);
    write(site, stand_in.ptr());
  }
}

void StandIns::hand_back_attributes() const {
  for (const state::Contents& wrapper : wrappers_) {
    PyObject* original = snapshot_.records()[record_of(wrapper.object())].object.ptr();
    for (const state::Slot& slot : wrapper.changed_slots()) {
      if (!state::is_torch_note(slot.name)) state::write_slot(original, slot, state::read_slot(wrapper.object(), slot));
    }
  }
}

void StandIns::withdraw() {
  for (const Site& site : std::exchange(replaced_, {})) {
    const Entry& entry = snapshot_.entry_at(site);
    if (read(site) == entry.shown()) write(site, entry.value.ptr());
  }
}

void StandIns::sweep(std::span<const state::Change> changes, py::object& result) const {
  Sweep sweep(snapshot_, [&](PyObject* object) {
    if (const RecordId id = record_of(object); id != kLeaf) return snapshot_.records()[id].object;
    const bool is_own_symbol = symbolic::is_symbol(object) && !symbolic::is_foreign(object);
    return is_own_symbol ? symbolic::operand_of(py::handle(object)).value().example() : py::object();
  });
  for (const state::Change& change : changes) sweep.clean(change);
  if (result) result = sweep.cleaned(result.ptr());
}

void StandIns::declare(RecordId id, const tracing::Origin& origin, bool keeps_identity) {
  PyObject* original = snapshot_.records()[id].object.ptr();
  const at::Tensor& tensor = THPVariable_Unpack(original);
  tracing::Origin sized = origin;
  if (sized.varies) sized.varies->resize(tensor.dim());
  const at::Tensor passed = tracer_.argument(tensor, sized, keeps_identity);
  declared_.push_back(id);
  py::object& proxy = proxies_[id];
  if (passed.is_same(tensor)) return;
  proxy = state::wrap_tensor(passed, Py_TYPE(original));
  records_[proxy.ptr()] = id;
  if (state::is_wrapper_tensor(original)) {
    wrappers_.emplace_back(proxy.ptr());
  } else {
    const py::object attributes = state::checked(PyObject_GenericGetDict(original, nullptr));
    state::check(PyObject_GenericSetDict(proxy.ptr(), attributes.ptr(), nullptr));
  }
}

/// Null if the function is to find what is there.
py::object StandIns::stand_in_for(const Site& site) {
  const Entry& entry = snapshot_.entry_at(site);
  PyObject* value = entry.value.ptr();
  if (entry.record != kLeaf)
    return state::is_tensor(value) && is_replaceable(site) ? proxy_for(entry.record) : py::object();

  const bool may_vary = value && (PyTuple_Check(value) || state::kind_of(Py_TYPE(value))) &&
                        (site.owner == kLeaf || snapshot_.records()[site.owner].item_count <= kMaxVaryingItems);
  if (!may_vary || !is_replaceable(site)) return {};
  Varied varied = vary(value, origin_at(site));
  if (varied.stencil) varying_.push_back({site, std::move(varied.stencil)});
  return std::move(varied.stand_in);
}

py::object StandIns::proxy_for(RecordId id) {
  if (const auto [known, is_new] = proxies_.try_emplace(id); !is_new) return known->second;
  const Record& record = snapshot_.records()[id];
  const tracing::Origin origin{.key = record.key, .is_state = true, .varies = std::nullopt};
  if (!variation_ && !tracer_.is_refused() && can_have_proxy(record) &&
      tracer_.has_changed(THPVariable_Unpack(record.object.ptr()), origin) && !is_known_as_key(snapshot_, id)) {
    declare(id, origin, false);
  }
  return proxies_[id];
}

void StandIns::announce() {
  for (; seen_records_ < snapshot_.records().size(); ++seen_records_) {
    const Record& record = snapshot_.records()[seen_records_];
    const auto proxy = proxies_.find(static_cast<RecordId>(seen_records_));
    const bool has_proxy = proxy != proxies_.end() && proxy->second;
    if (record.anatomy.role == state::Role::Tensor && !record.is_argument() && !has_proxy) {
      tracer_.notice(THPVariable_Unpack(record.object.ptr()));
    }
  }
}

StandIns::Varied StandIns::vary(PyObject* value, const tracing::Origin& origin) {
  if (PyTuple_Check(value)) return vary_items(value, origin);
  const std::optional<sym::Number> constant = PyBool_Check(value) ? std::nullopt : state::constant_of(value);
  if (!constant) return {};
  const sym::Number number = tracer_.number(*constant, origin);
  if (number.is_constant()) return {};
  // A refused call runs on plain numbers, and its signature still fits other values.
  py::object stand_in =
      tracer_.is_refused() ? state::borrowed(value) : symbolic::to_python({number, Py_TYPE(value), tracer_.symbols()});
  return {std::move(stand_in), state::borrowed(state::as_object(Py_TYPE(value)))};
}

StandIns::Varied StandIns::vary_items(PyObject* tuple, tracing::Origin origin) {
  if (PyTuple_GET_SIZE(tuple) > kMaxVaryingItems) return {};
  std::vector<Varied> varied;
  state::Objects stand_ins, stencils;
  for (const py::handle item : py::handle(tuple)) {
    origin.key = c10::twang_mix64(origin.key + 1);
    Varied part = vary(item.ptr(), {c10::twang_mix64(~origin.key), origin.is_state, origin.varies});
    stand_ins.push_back(part.stencil ? part.stand_in.ptr() : item.ptr());
    stencils.push_back(part.stencil ? part.stencil.ptr() : item.ptr());
    if (part.stencil) varied.push_back(std::move(part));
  }
  if (varied.empty()) return {};
  return {state::make_tuple(Py_TYPE(tuple), stand_ins), state::make_tuple(Py_TYPE(tuple), stencils)};
}

tracing::Origin StandIns::origin_at(const Site& site) const {
  const bool is_state =
      site.owner != kLeaf && !snapshot_.records()[site.owner].is_argument() && !is_learning_rate(site);
  tracing::Origin origin{.key = snapshot_.entry_at(site).key, .is_state = is_state, .varies = std::nullopt};
  if (!variation_) return origin;
  const bool is_listed = site.owner == kLeaf && site.index < variation_->size() && !(*variation_)[site.index].empty();
  origin.varies = is_listed ? (*variation_)[site.index] : std::vector{false};
  return origin;
}

/// In an optimiser's group, or in a scheduler's copy. It is as sure to change as an argument is. A schedule may hold it
/// for long, and then each of the schedule's branches would be traced twice.
bool StandIns::is_learning_rate(const Site& site) const {
  if (!site.is_item) return false;
  const Record& owner = snapshot_.records()[site.owner];
  if (!state::is_mapping(owner.anatomy.items)) return state::text_of(owner.name.ptr()) == "_last_lr";
  return !is_key(owner.anatomy.items, site.index) && state::text_of(owner.items[site.index - 1].value.ptr()) == "lr";
}

/// Whether the function is sure to find what is put there, and nothing else to mind it.
bool StandIns::is_replaceable(const Site& site) const {
  if (site.owner == kLeaf) return true;
  const Record& owner = snapshot_.records()[site.owner];
  if (site.is_item) return !owner.holds_defaults && !is_key(owner.anatomy.items, site.index);
  const Entry& entry = snapshot_.entry_at(site);
  const state::Role role = owner.anatomy.role;
  // A function's members are its defaults, and those of a bound builtin are read by C code that trusts their type.
  const bool is_private = entry.slot.place == state::Place::Member && !entry.slot.name &&
                          (role == state::Role::Function || role == state::Role::Unique);
  // An attribute may have been written before any code named it.
  return !is_private && read(site) == entry.value.ptr();
}

PyObject* StandIns::read(const Site& site) const {
  if (site.owner == kLeaf) return nullptr;
  const Record& owner = snapshot_.records()[site.owner];
  const state::Slot& slot = snapshot_.entry_at(site).slot;
  if (site.is_item) return state::read_item(owner.object.ptr(), owner.anatomy.items, slot.position);
  return state::read_slot(owner.object.ptr(), slot);
}

void StandIns::write(const Site& site, PyObject* value) const {
  if (site.owner == kLeaf) return;
  const Record& owner = snapshot_.records()[site.owner];
  const state::Slot& slot = snapshot_.entry_at(site).slot;
  if (site.is_item) return state::write_item(owner.object.ptr(), owner.anatomy.items, slot.position, value);
  state::write_slot(owner.object.ptr(), slot, value);
}

}  // namespace fusee::binding
