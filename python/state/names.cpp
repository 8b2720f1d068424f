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

}  // namespace

std::vector<std::string_view> parts_of_path(std::string_view text) {
  std::vector<std::string_view> parts;
  for (size_t begin = 0; begin <= text.size(); begin += parts.back().size() + 1) {
    if (!may_be_in_name(parts.emplace_back(text.substr(begin, text.find('.', begin) - begin)))) return {};
  }
  return parts;
}

bool Names::spell(std::string_view name) { return may_be_in_name(name) && spelled_.emplace(name).second; }
bool Names::guess(std::string_view name) { return may_be_in_name(name) && guessed_.emplace(name).second; }
bool Names::guess_affix(std::string_view affix) { return may_be_in_name(affix) && affixes_.emplace(affix).second; }
bool Names::list_attributes() { return !std::exchange(lists_attributes_, true); }

bool Names::covers(std::string_view name, Reach reach) const {
  if (reach == Reach::Whole || (reach == Reach::Instance && lists_attributes_) || spelled_.contains(name)) return true;
  if (reach == Reach::Package || name.starts_with("__")) return false;
  const auto is_affix = [&](std::string_view affix) { return name.starts_with(affix) || name.ends_with(affix); };
  return guessed_.contains(name) || std::ranges::any_of(affixes_, is_affix);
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
