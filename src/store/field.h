// One value in a manifest, read with suspicion. Each function throws fusee::Error if it is not what is asked for.
#pragma once

#include <cstdint>
#include <limits>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fusee::store {

class Field {
 public:
  /// Both must outlive it. `name` is for messages.
  Field(const nlohmann::json& value, const char* name) : value_(&value), name_(name) {}

  const nlohmann::json& json() const { return *value_; }

  Field operator[](const char* name) const;
  /// Nothing if it is absent or null.
  std::optional<Field> find(const char* name) const;
  std::vector<Field> items(size_t most = std::numeric_limits<size_t>::max()) const;

  bool flag() const;
  const std::string& text() const;
  int64_t integer(int64_t least = std::numeric_limits<int64_t>::min(),
                  int64_t most = std::numeric_limits<int64_t>::max()) const;
  /// A position among `count` things.
  int position(size_t count) const { return static_cast<int>(integer(0, static_cast<int64_t>(count) - 1)); }
  /// The position of its text among `names`.
  size_t choice(std::span<const std::string_view> names) const;

  /// `complaint` goes on from its name, as "is not a string".
  [[noreturn]] void reject(std::string_view complaint) const;

 private:
  const nlohmann::json* value_;
  const char* name_;
};

/// Also refuses text that is nested too deeply, before that takes any memory.
nlohmann::json parse_manifest(const std::string& text);

}  // namespace fusee::store
