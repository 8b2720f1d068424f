// Proof that a graph of objects has not changed, as a flat list of words in memory and what they held.
#pragma once

#include <c10/util/FunctionRef.h>

#include <cstring>
#include <optional>
#include <vector>

#include "state/parts.h"

namespace fusee::state {

/// It owns none of the objects. Their words are noted parents first, and compared in that order, so each is read only
/// once the pointer to its object is known to stand. An object's type comes first, so that another object at the same
/// address is judged on its own words.
class Witness {
 public:
  void clear();
  /// What is noted from now on is the next section. Each has the words of one object.
  void start_section() { starts_.push_back(words_.size()); }
  /// Notes the object's type, its items and its `__dict__`.
  void note(PyObject* object, Items items);
  void note(PyObject* owner, const Slot& slot);
  /// Keeps a value that was compared by its bits, so that no other takes its address.
  void keep(PyObject* value) { kept_.push_back(borrowed(value)); }

  /// False if a change could go unseen.
  bool is_complete() const { return is_complete_; }
  /// The first section, from `first` on, in which a word has changed.
  std::optional<size_t> find_change(size_t first) const {
    for (size_t i = first < starts_.size() ? starts_[first] : words_.size(); i < words_.size(); ++i) {
      if (read(words_[i].address) != words_[i].value) return section_of(i);
    }
    return std::nullopt;
  }
  /// Puts what `note_again` notes in the place of a section. False if that fails or does not fit: then all is void.
  bool renew(size_t section, c10::function_ref<bool()> note_again);
  /// The section counts as changed, and its words are not read: its object may be gone.
  void disown(size_t section);

 private:
  struct Word {
    const void* address;
    uint64_t value;
  };

  static uint64_t read(const void* address) {
    uint64_t value = 0;
    std::memcpy(&value, address, sizeof value);
    return value;
  }

  /// Null stands for a word that this version of CPython does not have.
  template <typename T>
  void note_word(const T* word) {
    static_assert(sizeof(T) == sizeof(uint64_t));  // NOLINT(bugprone-sizeof-expression): most words are pointers.
    if (!word) return give_up();
    const auto* address = static_cast<const void*>(word);
    words_.push_back({address, read(address)});
  }
  /// For a part whose change no word would show.
  void give_up() { is_complete_ = false; }
  void note_items(PyObject* container, Items items);
  size_t section_of(size_t word) const;

  std::vector<Word> words_;
  std::vector<size_t> starts_;
  std::vector<py::object> kept_;
  bool is_complete_ = true;
};

}  // namespace fusee::state
