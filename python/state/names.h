// Which attributes a call may have read, judging by the code that ran.
#pragma once

#include <array>
#include <string>
#include <unordered_set>
#include <vector>

#include "state/cpython.h"

namespace fusee::state {

/// How freely an object's attributes are presumed read. Guessing at a package's names would wander all over it.
enum class Reach : uint8_t {
  Package,   ///< A module or class of an installed package: the names in code, and special methods.
  Shared,    ///< Any other module or class: those, and the names that `getattr` may have been given.
  Instance,  ///< The names in code or given to `getattr`; all, if code lists attributes.
  Network,   ///< A torch.nn.Module, whose bookkeeping no list is meant to include: the names in code or given.
  Whole,     ///< An argument: all.
};

struct TextHash {
  using is_transparent = void;
  size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
};

/// The parts of a path such as "config.head.limit". Nothing for any other text.
std::vector<std::string_view> parts_of_path(std::string_view text);

inline bool has_affix(std::string_view name, std::string_view affix) {
  return name.starts_with(affix) || name.ends_with(affix);
}

class Names {
 public:
  // Each returns whether that was news.

  /// An attribute's name, or a string constant, in code that ran.
  bool spell(std::string_view name);
  /// A string found in the arguments or the state, as in `getattr(x, self.reduction)`.
  bool guess(std::string_view name);
  /// A constant in code that calls `getattr`, as in `getattr(config, f"output_{kind}")`.
  bool guess_affix(std::string_view affix);
  /// Code went through all the attributes of some instance, as `vars` and `copy` do.
  bool list_attributes();

  /// Code that ran assigns or deletes it, or holds it as a string.
  void store(std::string_view name) { stored_.emplace(name); }
  /// The user's code may assign under names that it computes.
  void store_any() { stores_any_ = true; }
  bool may_be_stored(std::string_view name) const {
    return stores_any_ || stored_.contains(name) || guessed_.contains(name);
  }

  bool covers(std::string_view name, Reach reach) const;
  bool covers(PyObject* key, PyObject* value, Reach reach) const;
  /// How many entries of `dict`, which may be null, it covers.
  Py_ssize_t count_covered(PyObject* dict, Reach reach) const;

 private:
  using Set = std::unordered_set<std::string, TextHash, std::equal_to<>>;
  /// A model's code gives hundreds of affixes, and thousands of names are tried, so they are filed by a character.
  using Affixes = std::array<std::vector<std::string>, 32>;

  bool has_known_affix(std::string_view name) const;

  Set spelled_;
  Set guessed_;
  Affixes by_first_;
  Affixes by_last_;
  Set stored_;
  bool stores_any_ = false;
  bool lists_attributes_ = false;
};

}  // namespace fusee::state
