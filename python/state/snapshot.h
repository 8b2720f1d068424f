// The objects that a call can reach, as they were before it touched them.
//
// Code reaches an attribute, a global or a cell only by naming it. So the snapshot grows as the call runs: each time
// that new code is entered, and before it does anything, the slots that it names are followed. What no code names,
// which is nearly all of torch, is never visited.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "state/anatomy.h"
#include "state/code.h"
#include "state/names.h"
#include "state/origin.h"

namespace fusee::state {

using RecordId = int32_t;
/// Stands for a record where there is none: the object is a value, or is known by its identity.
inline constexpr RecordId kLeaf = -1;

/// A container in the state with more items is known by its identity and length alone.
inline constexpr Py_ssize_t kMaxItems = 20'000;

struct Entry {
  Slot slot;
  py::object value;  ///< Null where a global is absent, or a member unset.
  RecordId record = kLeaf;
  /// A hash of the path to it, by which a later trace knows the place.
  uint64_t key = 0;
  /// What the function finds there in the place of `value`, if anything.
  py::object stand_in = {};

  PyObject* shown() const { return stand_in ? stand_in.ptr() : value.ptr(); }
};

/// Names an entry.
struct Site {
  RecordId owner = kLeaf;  ///< kLeaf for an argument itself.
  bool is_item = true;
  size_t index = 0;
};

/// One object, and those of its parts that were followed.
struct Record {
  py::object object;
  py::object type;
  Anatomy anatomy;
  Reach reach = Reach::Instance;
  /// That of the first entry that held it.
  uint64_t key = 0;
  /// That of the first attribute or global that held it, if any did.
  py::object name;
  /// Whether all that it needs to be is known without a path to it.
  bool is_root = false;
  /// Whether an installed package defines it, or holds it in a global or in one of its classes.
  bool is_in_package = false;
  /// For a function, whether its code ran. For a namespace, whether its module is reached as an object.
  bool is_entered = false;
  /// Whether it holds a function's defaults, which a call has taken before its code is entered.
  bool holds_defaults = false;

  Py_ssize_t item_count = 0;
  std::vector<Entry> items;  ///< Empty if there are too many.
  std::vector<Entry> slots;
  /// A copy of all its attributes, followed or not. Null if it can have none.
  py::object attributes;
  /// See hazards.h.
  py::object fingerprint;

  bool is_argument() const { return reach == Reach::Whole; }
  bool is_oversized() const { return item_count > std::ssize(items); }
  /// Whether its attributes are read by name, so that a new one may matter.
  bool is_open() const { return attributes && (anatomy.role != Role::Namespace || is_entered); }
};

class Snapshot {
 public:
  /// Without `sees_attributes`, as when another has guarded them, objects have only items and members.
  explicit Snapshot(bool sees_attributes) : sees_attributes_(sees_attributes) {}

  /// Starts from the function that is about to be called.
  void add_function(PyObject* function);
  /// Containers and plain instances are followed to their ends. Modules and functions are state.
  void add_argument(PyObject* argument);
  /// Follows what `code` names. `origin` is that of `globals`.
  void enter(PyObject* code, PyObject* globals, Origin origin);
  /// Takes the present items and watched attributes of a record for those that it had all along.
  void retake(RecordId id);
  /// Notes that the function finds `stand_in` at `site`. Putting it there is the caller's job.
  void show(const Site& site, py::object stand_in);

  const std::deque<Record>& records() const { return records_; }
  const std::vector<Entry>& arguments() const { return arguments_; }
  /// All entries, in the order in which they were made. Those of a record that was retaken are void.
  const std::vector<Site>& sites() const { return sites_; }
  const Entry& entry_at(const Site& site) const;
  const std::shared_ptr<Names>& names() const { return names_; }
  /// The record of an object that is not a namespace, or kLeaf.
  RecordId find(PyObject* object) const;

 private:
  struct Unfollowed {
    RecordId owner;
    Slot slot;
  };
  /// The slots of one name.
  struct Waiting {
    c10::SmallVector<Unfollowed, 1> slots;
    bool is_guessable = false;
  };

  /// The record of `object`, which is made if it has none and needs one.
  RecordId reach(PyObject* object, bool in_argument = false, uint64_t key = 0);
  void add_entry(RecordId owner, const Slot& slot, PyObject* value, uint64_t step);
  void guess_names(PyObject* value);
  RecordId add_record(PyObject* object, Anatomy anatomy, Reach reach, uint64_t key);
  RecordId namespace_of(PyObject* globals, Origin origin);
  void reach_module(PyObject* module);
  void reach_module_globals(RecordId scope);
  void reach_imports(const CodeNames& code, PyObject* globals);

  void open(RecordId id);
  void read_items_of(RecordId id);
  void offer_attributes(RecordId id);
  void offer(RecordId id, const Slot& slot);
  void put_off(const Unfollowed& candidate);
  void follow(RecordId id, const Slot& slot);
  void follow_function(RecordId id);
  void follow_named(std::string_view name);
  bool is_covered(const Unfollowed& candidate) const;
  void learn(const CodeNames& code, Origin origin);
  /// Opens new records and follows newly named slots, until there are none.
  void settle();

  bool sees_attributes_;
  std::deque<Record> records_;
  std::vector<Entry> arguments_;
  std::vector<Site> sites_;
  std::unordered_map<PyObject*, RecordId> ids_;
  std::unordered_map<PyObject*, RecordId> namespaces_;
  std::vector<py::object> retired_;
  size_t opened_ = 0;

  std::shared_ptr<Names> names_ = std::make_shared<Names>();
  std::vector<std::string> new_names_;
  std::unordered_map<std::string_view, Waiting> unfollowed_;
  /// Those of its names that a guess could cover. Most are of packages, where none does.
  std::vector<std::string_view> guessable_;
  std::unordered_map<PyObject*, py::object> entered_code_;
  std::unordered_map<PyObject*, std::vector<RecordId>> functions_by_code_;
};

}  // namespace fusee::state
