#include "store/field.h"

#include <c10/util/StringUtil.h>
#include <fusee/error.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "store/limits.h"

namespace fusee::store {
namespace {

bool is_too_deep(std::string_view text) {
  int depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size() && depth <= kDeepestManifest; ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      is_quoted = !is_quoted;
    } else if (!is_quoted) {
      depth += static_cast<int>(text[i] == '[' || text[i] == '{') - static_cast<int>(text[i] == ']' || text[i] == '}');
    }
  }
  return depth > kDeepestManifest;
}

}  // namespace

Field Field::operator[](const char* name) const {
  const auto found = value_->find(name);
  if (found == value_->end()) reject(c10::str("has no '", name, "'"));
  return {*found, name};
}

std::optional<Field> Field::find(const char* name) const {
  if (!value_->is_object()) reject("is not an object");
  const auto found = value_->find(name);
  return found == value_->end() || found->is_null() ? std::nullopt : std::optional(Field(*found, name));
}

std::vector<Field> Field::items(size_t most) const {
  if (!value_->is_array()) reject("is not an array");
  if (value_->size() > most) reject(c10::str("has more than ", most, " items"));
  std::vector<Field> items;
  items.reserve(value_->size());
  for (const nlohmann::json& item : *value_) items.emplace_back(item, name_);
  return items;
}

bool Field::flag() const {
  if (!value_->is_boolean()) reject("is neither true nor false");
  return value_->get<bool>();
}

const std::string& Field::text() const {
  if (!value_->is_string()) reject("is not a string");
  return value_->get_ref<const std::string&>();
}

int64_t Field::integer(int64_t least, int64_t most) const {
  if (!value_->is_number_integer()) reject("is not an integer");
  const auto number = value_->get<int64_t>();
  if (number < least || number > most || (number < 0 && value_->is_number_unsigned())) reject("is out of range");
  return number;
}

size_t Field::choice(std::span<const std::string_view> names) const {
  const auto found = std::ranges::find(names, text());
  if (found == names.end()) reject("is an unknown word");
  return found - names.begin();
}

void Field::reject(std::string_view complaint) const {
  throw Error(c10::str("its manifest is malformed: '", name_, "' ", complaint));
}

nlohmann::json parse_manifest(const std::string& text) {
  if (is_too_deep(text)) throw Error(c10::str("its manifest is nested more than ", kDeepestManifest, " deep"));
  nlohmann::json manifest = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (manifest.is_discarded()) throw Error("its manifest is not JSON");
  return manifest;
}

}  // namespace fusee::store
