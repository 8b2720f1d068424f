#include "state/snapshot.h"

#include <c10/util/hash.h>

#include <algorithm>
#include <functional>

#include "state/hazards.h"
#include "state/tensors.h"

namespace fusee::state {
namespace {

Slot function_member(size_t offset) { return {Place::Member, static_cast<Py_ssize_t>(offset)}; }

bool is_hook_slot(const Slot& slot) { return std::ranges::count(hook_slots(), slot) > 0; }

Reach reach_of(Origin origin) { return is_package(origin) ? Reach::Package : Reach::Shared; }

Reach reach_of(PyObject* object, Role role, bool in_argument) {
  if (PyType_Check(object)) return reach_of(origin_of_class(reinterpret_cast<PyTypeObject*>(object)));
  if (role == Role::Unique) return Reach::Shared;
  if (is_torch_module(object)) return Reach::Network;
  return in_argument && (role == Role::Data || role == Role::Tensor) ? Reach::Whole : Reach::Instance;
}

bool is_package_function(PyObject* object) {
  return PyFunction_Check(object) && is_package(origin_of_globals(PyFunction_GET_GLOBALS(object)));
}

py::object copy_attributes(PyObject* owner) {
  PyObject* dict = attributes_of(owner);
  return checked(dict ? PyDict_Copy(dict) : PyDict_New());
}

/// One step of a path: by name where there is one, as positions shift.
uint64_t step_to(PyObject* name, Py_ssize_t position) {
  const std::string_view text = text_of(name);
  return text.empty() ? position : TextHash()(text);
}

/// The function that a call enters first, where that is plain to see.
PyObject* first_function(PyObject* callable) {
  if (PyMethod_Check(callable)) callable = PyMethod_GET_FUNCTION(callable);
  return PyFunction_Check(callable) ? callable : nullptr;
}

}  // namespace

void Snapshot::add_function(PyObject* function) {
  if (const RecordId id = reach(function, false, reinterpret_cast<uintptr_t>(function)); id != kLeaf) {
    records_[id].is_root = true;
  }
  settle();
  // Its state must be known before the arguments are, as a tensor that is in both must keep its identity.
  if (PyObject* first = first_function(function)) {
    PyObject* globals = PyFunction_GET_GLOBALS(first);
    enter(PyFunction_GET_CODE(first), globals, origin_of_globals(globals));
  }
}

void Snapshot::add_argument(PyObject* argument) {
  add_entry(kLeaf, {Place::Item, std::ssize(arguments_)}, argument, arguments_.size());
  settle();
}

void Snapshot::enter(PyObject* code, PyObject* globals, Origin origin) {
  const CodeNames names(code);
  if (is_watched(origin)) {
    const RecordId scope = namespace_of(globals, origin);
    for (PyObject* name : names.globals) follow(scope, {Place::Attribute, 0, name});
    if (names.uses_global("globals")) reach_module_globals(scope);
    reach_imports(names, globals);
  }
  if (entered_code_.emplace(code, borrowed(code)).second) {
    learn(names, origin);
    for (const RecordId function : std::exchange(functions_by_code_[code], {})) follow_function(function);
  }
  settle();
}

void Snapshot::retake(RecordId id) {
  Record& record = records_[id];
  read_items_of(id);
  if (record.attributes) {
    // The old copy owns names that slots still point to.
    retired_.push_back(std::exchange(record.attributes, copy_attributes(record.object.ptr())));
    for (Entry& entry : std::exchange(record.slots, {})) {
      entry.slot.place == Place::Attribute ? follow(id, entry.slot) : record.slots.push_back(std::move(entry));
    }
    if (record.is_open()) offer_attributes(id);
  }
  settle();
}

void Snapshot::show(const Site& site, py::object stand_in) {
  Entry& entry = const_cast<Entry&>(entry_at(site));  // NOLINT(cppcoreguidelines-pro-type-const-cast): it is ours.
  entry.stand_in = std::move(stand_in);
  if (entry.slot.place != Place::Attribute) return;
  check(PyDict_SetItem(records_[site.owner].attributes.ptr(), entry.slot.name, entry.shown()));
}

const Entry& Snapshot::entry_at(const Site& site) const {
  if (site.owner == kLeaf) return arguments_[site.index];
  return (site.is_item ? records_[site.owner].items : records_[site.owner].slots)[site.index];
}

RecordId Snapshot::find(PyObject* object) const {
  const auto found = ids_.find(object);
  return found == ids_.end() ? kLeaf : found->second;
}

RecordId Snapshot::reach(PyObject* object, bool in_argument, uint64_t key) {
  if (const RecordId id = find(object); id != kLeaf || !object) return id;
  Anatomy anatomy = anatomy_of(object);
  if (anatomy.role == Role::Value) guess_names(object);
  if (anatomy.role == Role::Module) reach_module(object);
  if (anatomy.role != Role::Unique && !is_structural(anatomy.role)) return kLeaf;
  const Reach reach = reach_of(object, anatomy.role, in_argument);
  return ids_[object] = add_record(object, std::move(anatomy), reach, key);
}

void Snapshot::add_entry(RecordId owner, const Slot& slot, PyObject* value, uint64_t step) {
  const bool is_item = slot.place == Place::Item;
  Record* record = owner == kLeaf ? nullptr : &records_[owner];
  const bool in_argument = !record || (record->is_argument() && !is_hook_slot(slot));
  const uint64_t key = c10::twang_mix64(c10::hash_combine(record ? record->key : 0, step));
  const RecordId id = reach(value, in_argument, key);
  if (id != kLeaf && !records_[id].name) records_[id].name = borrowed(slot.name);
  const bool is_leaf = id == kLeaf || !is_structural(records_[id].anatomy.role);

  std::vector<Entry>& entries = !record ? arguments_ : (is_item ? record->items : record->slots);
  sites_.push_back({owner, is_item, entries.size()});
  entries.push_back({slot, borrowed(value), is_leaf ? kLeaf : id, key});
}

void Snapshot::guess_names(PyObject* value) {
  if (PyTuple_Check(value)) {
    for (py::handle item : py::handle(value)) guess_names(item.ptr());
    return;
  }
  for (const std::string_view name : parts_of_path(text_of(value))) {
    if (names_->guess(name)) new_names_.emplace_back(name);
  }
}

RecordId Snapshot::add_record(PyObject* object, Anatomy anatomy, Reach reach, uint64_t key) {
  Record& record = records_.emplace_back();
  record.object = borrowed(object);
  record.type = borrowed(as_object(Py_TYPE(object)));
  record.is_root = !is_structural(anatomy.role);
  record.key = record.is_root ? reinterpret_cast<uintptr_t>(object) : key;
  record.is_in_package = reach == Reach::Package || is_package_function(object);
  record.reach = reach;
  record.anatomy = std::move(anatomy);
  const bool has_attributes =
      record.anatomy.role == Role::Namespace || (dict_slot(object) && !is_wrapper_tensor(object));
  if (has_attributes && sees_attributes_) record.attributes = copy_attributes(object);
  record.fingerprint = fingerprint_of(record);
  return static_cast<RecordId>(records_.size() - 1);
}

RecordId Snapshot::namespace_of(PyObject* globals, Origin origin) {
  const auto [found, is_new] = namespaces_.try_emplace(globals);
  if (is_new) found->second = add_record(globals, {Role::Namespace, Items::None, {}}, reach_of(origin), 0);
  return found->second;
}

void Snapshot::reach_module(PyObject* module) {
  PyObject* globals = PyModule_GetDict(module);
  if (const Origin origin = origin_of_globals(globals); is_watched(origin)) {
    reach_module_globals(namespace_of(globals, origin));
  }
}

void Snapshot::reach_module_globals(RecordId scope) {
  if (!std::exchange(records_[scope].is_entered, true)) offer_attributes(scope);
}

void Snapshot::reach_imports(const CodeNames& code, PyObject* globals) {
  if (code.imports.empty()) return;
  const std::string package(text_of(PyDict_GetItemString(globals, "__package__")));
  for (PyObject* import : code.imports) {
    // The instruction does not say whether the name is absolute or relative, nor which end of it is bound.
    const std::string name(text_of(import));
    std::vector<std::string> candidates = {name, name.substr(0, name.find('.'))};
    for (size_t end = package.size(); end != package.npos && end > 0; end = package.rfind('.', end - 1)) {
      candidates.push_back(package.substr(0, end) + (name.empty() ? "" : ".") + name);
    }
    for (const std::string& candidate : candidates) {
      PyObject* module = PyDict_GetItemString(PyImport_GetModuleDict(), candidate.c_str());
      if (module && PyModule_Check(module)) reach_module(module);
    }
  }
}

void Snapshot::open(RecordId id) {
  Record& record = records_[id];
  PyObject* object = record.object.ptr();
  if (record.anatomy.role == Role::Namespace) return;

  reach(as_object(Py_TYPE(object)));
  if (PyType_Check(object)) {
    for (py::handle base : py::handle(reinterpret_cast<PyTypeObject*>(object)->tp_mro)) reach(base.ptr());
  }
  if (record.anatomy.role == Role::Tensor && sees_attributes_) {
    for (const Slot& hooks : hook_slots()) offer(id, hooks);
  }
  if (is_wrapper_tensor(object)) return;
  read_items_of(id);
  for (const Slot& member : record.anatomy.members) member.name ? offer(id, member) : follow(id, member);
  if (record.attributes) offer_attributes(id);
  if (record.anatomy.role == Role::Function) {
    for (const size_t offset : {offsetof(PyFunctionObject, func_code), offsetof(PyFunctionObject, func_globals)}) {
      record.slots.push_back({function_member(offset), borrowed(read_slot(object, function_member(offset)))});
    }
    PyObject* code = PyFunction_GET_CODE(object);
    entered_code_.contains(code) ? follow_function(id) : functions_by_code_[code].push_back(id);
  }
}

void Snapshot::read_items_of(RecordId id) {
  Record& record = records_[id];
  record.items.clear();
  record.item_count = count_items(record.object.ptr(), record.anatomy.items);
  if (record.item_count > kMaxItems && !record.is_argument()) {
    record.is_root = true;
    return;
  }
  Objects scratch;
  const auto items = read_items(record.object.ptr(), record.anatomy.items, scratch);
  for (Py_ssize_t i = 0; i < std::ssize(items); ++i) {
    PyObject* name = is_mapping(record.anatomy.items) && i % 2 == 1 ? items[i - 1] : nullptr;
    add_entry(id, {Place::Item, i}, items[i], step_to(name, i));
  }
}

void Snapshot::offer_attributes(RecordId id) {
  const Record& record = records_[id];
  Py_ssize_t position = 0;
  for (PyObject *key = nullptr, *value = nullptr; PyDict_Next(record.attributes.ptr(), &position, &key, &value);) {
    if (is_torch_note(key)) continue;
    const Slot slot{Place::Attribute, 0, key};
    names_->covers(key, value, record.reach) ? follow(id, slot) : put_off({id, slot});
  }
}

void Snapshot::offer(RecordId id, const Slot& slot) { is_covered({id, slot}) ? follow(id, slot) : put_off({id, slot}); }

void Snapshot::put_off(const Unfollowed& candidate) {
  const std::string_view name = text_of(candidate.slot.name);
  Waiting& waiting = unfollowed_[name];
  waiting.slots.push_back(candidate);
  if (records_[candidate.owner].reach != Reach::Package && !std::exchange(waiting.is_guessable, true))
    guessable_.push_back(name);
}

bool Snapshot::is_covered(const Unfollowed& candidate) const {
  // Hooks are in no list of attributes, not even an argument's.
  const Reach reach = is_hook_slot(candidate.slot) ? Reach::Package : records_[candidate.owner].reach;
  return names_->covers(text_of(candidate.slot.name), reach);
}

void Snapshot::follow(RecordId id, const Slot& slot) {
  Record& record = records_[id];
  PyObject* value = nullptr;
  if (slot.place == Place::Attribute) {
    const auto has_name = [&](const Entry& entry) { return entry.slot.name == slot.name; };
    if (record.reach <= Reach::Shared && std::ranges::any_of(record.slots, has_name)) return;
    value = PyDict_GetItem(record.attributes.ptr(), slot.name);
  } else {
    value = read_slot(record.object.ptr(), slot);
  }
  add_entry(id, slot, value, step_to(slot.name, slot.position));
  if (const RecordId held = find(value); held != kLeaf && record.reach == Reach::Package) {
    records_[held].is_in_package = true;
  }
}

void Snapshot::follow_function(RecordId id) {
  records_[id].is_entered = true;
  follow(id, function_member(offsetof(PyFunctionObject, func_closure)));
  for (const size_t offset : {offsetof(PyFunctionObject, func_defaults), offsetof(PyFunctionObject, func_kwdefaults)}) {
    follow(id, function_member(offset));
    if (const RecordId held = records_[id].slots.back().record; held != kLeaf) records_[held].holds_defaults = true;
  }
}

void Snapshot::learn(const CodeNames& code, Origin origin) {
  const auto spell = [&](std::string_view name) {
    if (names_->spell(name)) new_names_.emplace_back(name);
  };
  for (PyObject* name : code.attributes) spell(text_of(name));
  for (PyObject* name : code.stored) names_->store(text_of(name));
  for (PyObject* text : code.strings) {
    spell(text_of(text));
    if (names_->covers(text_of(text), Reach::Package)) names_->store(text_of(text));
    if (origin == Origin::User) guess_names(text);
  }
  if (code.matches_class) spell("__match_args__");
  std::vector<std::string_view> affixes;
  if (is_watched(origin) && (code.uses_global("getattr") || code.uses_global("hasattr"))) {
    for (PyObject* text : code.strings) {
      if (names_->guess_affix(text_of(text))) affixes.push_back(text_of(text));
    }
  }
  const bool users_list = origin == Origin::User && (code.uses_global("vars") || code.uses_attribute("__dict__"));
  if (users_list || (origin == Origin::User && code.uses_global("setattr"))) names_->store_any();
  // The latter is `copy`. The empty affix is that of every name.
  if ((users_list || code.uses_global("_reconstruct")) && names_->list_attributes()) affixes.emplace_back();

  if (affixes.empty()) return;
  for (const std::string_view name : guessable_) {
    if (std::ranges::any_of(affixes, std::bind_front(has_affix, name))) new_names_.emplace_back(name);
  }
}

void Snapshot::follow_named(std::string_view name) {
  const auto found = unfollowed_.find(name);
  if (found == unfollowed_.end()) return;
  auto& slots = found->second.slots;
  for (const Unfollowed& candidate : std::exchange(slots, {})) {
    is_covered(candidate) ? follow(candidate.owner, candidate.slot) : slots.push_back(candidate);
  }
}

void Snapshot::settle() {
  while (opened_ < records_.size() || !new_names_.empty()) {
    while (opened_ < records_.size()) open(static_cast<RecordId>(opened_++));
    for (const std::string& name : std::exchange(new_names_, {})) follow_named(name);
  }
}

}  // namespace fusee::state
