// The element types that generated code can hold.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace fusee::scalar {

/// F16 and BF16 are for storage: they can be loaded, stored, selected and cast, and nothing else.
enum class DType : uint8_t { Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64 };

constexpr bool is_float(DType type) { return type >= DType::F16; }
constexpr bool is_half(DType type) { return type == DType::F16 || type == DType::BF16; }
constexpr bool is_unsigned(DType type) { return type <= DType::U8; }

/// In bytes, in memory.
constexpr int size_of(DType type) { return std::array{1, 1, 1, 2, 4, 8, 2, 2, 4, 8}.at(static_cast<size_t>(type)); }

constexpr std::string_view name_of(DType type) {
  return std::array{"bool", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"}.at(static_cast<size_t>(type));
}

}  // namespace fusee::scalar
