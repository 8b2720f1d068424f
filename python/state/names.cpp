#include "state/names.h"

#include <algorithm>
#include <cctype>

#include "state/tensors.h"

namespace fusee::state {
namespace {

bool is_letter_or_digit(char c) { return c < 0 || std::isalnum(static_cast<unsigned char>(c)); }

/// Keeps out messages and docstrings, and the "_" that would be the affix of every private name.
bool may_be_in_name(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c == '_' || is_letter_or_digit(c); }) &&
         std::ranges::any_of(text, is_letter_or_digit);
}

/// The interpreter calls these without any code naming them.
bool is_special_method(std::string_view name, PyObject* value) {
  return name.starts_with("__") && name.ends_with("__") && (PyCallable_Check(value) || Py_TYPE(value)->tp_descr_get);
}

/// Most are known already, and `emplace` would copy them to find that out.
bool add_name(auto& names, std::string_view name) {
  return may_be_in_name(name) && !names.contains(name) && names.emplace(name).second;
}

auto& filed_under(auto& affixes, char letter) { return affixes[static_cast<unsigned char>(letter) % affixes.size()]; }

}  // namespace

std::vector<std::string_view> parts_of_path(std::string_view text) {
  std::vector<std::string_view> parts;
  for (size_t begin = 0; begin <= text.size(); begin += parts.back().size() + 1) {
    if (!may_be_in_name(parts.emplace_back(text.substr(begin, text.find('.', begin) - begin)))) return {};
  }
  return parts;
}

bool Names::spell(std::string_view name) { return add_name(spelled_, name); }
bool Names::guess(std::string_view name) { return add_name(guessed_, name); }

bool Names::guess_affix(std::string_view affix) {
  if (!may_be_in_name(affix) || std::ranges::count(filed_under(by_first_, affix.front()), affix) > 0) return false;
  filed_under(by_first_, affix.front()).emplace_back(affix);
  filed_under(by_last_, affix.back()).emplace_back(affix);
  return true;
}

bool Names::list_attributes() { return !std::exchange(lists_attributes_, true); }

bool Names::covers(std::string_view name, Reach reach) const {
  if (reach == Reach::Whole || (reach == Reach::Instance && lists_attributes_) || spelled_.contains(name)) return true;
  if (reach == Reach::Package || name.starts_with("__")) return false;
  return guessed_.contains(name) || has_known_affix(name);
}

bool Names::has_known_affix(std::string_view name) const {
  const auto is_affix = [&](std::string_view affix) { return has_affix(name, affix); };
  return !name.empty() && (std::ranges::any_of(filed_under(by_first_, name.front()), is_affix) ||
                           std::ranges::any_of(filed_under(by_last_, name.back()), is_affix));
}

bool Names::covers(PyObject* key, PyObject* value, Reach reach) const {
  if (is_torch_note(key)) return false;
  const std::string_view name = text_of(key);
  return covers(name, reach) || (reach <= Reach::Shared && is_special_method(name, value));
}

Py_ssize_t Names::count_covered(PyObject* dict, Reach reach) const {
  Py_ssize_t count = 0;
  Py_ssize_t position = 0;
  for (PyObject *key = nullptr, *value = nullptr; dict && PyDict_Next(dict, &position, &key, &value);) {
    count += covers(key, value, reach);
  }
  return count;
}

}  // namespace fusee::state
