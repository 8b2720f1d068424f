// How manifests and messages spell the kinds of values, floats and dtypes.
#pragma once

#include <fusee/value.h>

#include <array>
#include <string>
#include <string_view>

namespace fusee::store {

/// In the order of `Value::Kind`.
inline constexpr std::array<std::string_view, 12> kKindNames = {
    "none", "bool", "int", "float", "string", "dtype", "device", "tensor", "tuple", "list", "dict", "record"};

inline std::string name_of(Value::Kind kind) { return std::string(kKindNames[static_cast<size_t>(kind)]); }
/// As "a tuple of 2 items".
std::string spell_container(Value::Kind kind, size_t items);

/// By the fewest digits that read back, as "1.0", "1e-05" or "-inf".
std::string spell_float(double number);
/// As Python does without "torch.", as "float32".
std::string spell_dtype(c10::ScalarType dtype);

/// Ends it with a full stop, unless it has one.
inline std::string sentence(const std::string& text) { return text.ends_with('.') ? text : text + "."; }

/// These two throw fusee::Error.
double read_float(std::string_view text);
c10::ScalarType read_dtype(std::string_view name);

}  // namespace fusee::store
