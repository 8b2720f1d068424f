// Takes arguments and results apart into their tensors, their numbers and the bytes of all else, and puts them together
// again.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>
#include <fusee/value.h>

#include <array>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace fusee::detail {

template <typename T, template <typename...> typename Template>
inline constexpr bool kIsA = false;
template <template <typename...> typename Template, typename... Ts>
inline constexpr bool kIsA<Template<Ts...>, Template> = true;

template <typename T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::nullopt_t>;
template <typename T>
concept TupleLike = requires { std::tuple_size<T>::value; };

/// One of the values that were added to a Flat. Those in a container follow it.
struct Token {
  enum class Form : uint8_t { Constant, Tensor, Number, Tuple, List, Other };

  Form form = Form::Constant;
  size_t items = 0;
  Value constant;
};

/// It points into the values that it was given.
struct Flat {
  c10::SmallVector<const at::Tensor*, 8> tensors;
  /// Those that can be symbolic.
  c10::SmallVector<c10::Scalar, 4> numbers;
  c10::SmallVector<char, 128> bytes;
  /// Set for a trace, which may be saved: the bytes mean nothing without the types.
  std::vector<Token>* tokens = nullptr;

  template <typename T>
  void add_bits(const T& value) {
    const auto* first = reinterpret_cast<const char*>(&value);
    bytes.append(first, first + sizeof(T));  // NOLINT(bugprone-sizeof-expression): T may be a pointer.
  }

  template <Plain T>
  void add(const T& value) {
    if constexpr (!std::is_empty_v<T>) add_bits(value);
    if constexpr (std::is_enum_v<T> && !std::is_same_v<T, c10::ScalarType>) {
      note_constant(static_cast<int64_t>(value));
    } else {
      note_constant(value);
    }
  }
  void add(const at::Tensor& tensor) {
    add_bits(tensor.defined());
    note(tensor.defined() ? Token::Form::Tensor : Token::Form::Constant);
    if (tensor.defined()) tensors.push_back(&tensor);
  }
  void add(std::string_view text) {
    add_bits(text.size());
    bytes.append(text.begin(), text.end());
    bytes.push_back('\0');
    if (tokens != nullptr) note_constant(std::string(text));
  }
  void add(const char* text) { add(std::string_view(text)); }
  void add(const c10::SymInt& number) { add_number(number); }
  void add(const c10::SymFloat& number) { add_number(number); }
  void add(const c10::Scalar& number) {
    add_bits(number.isSymbolic());
    if (number.isSymbolic()) return add_number(number);
    add_bits(number.type());
    if (number.isComplex() || number.isFloatingPoint()) {
      add_bits(number.toComplexDouble());
      return number.isComplex() ? note(Token::Form::Other) : note_constant(number.toDouble());
    }
    const auto word = number.type() == c10::kUInt64 ? static_cast<int64_t>(number.toUInt64()) : number.toLong();
    add_bits(word);
    number.isBoolean() ? note_constant(word != 0) : note_constant(word);
  }
  template <typename T>
  void add(const std::optional<T>& value) {
    add_bits(value.has_value());
    value ? add(*value) : note(Token::Form::Constant);
  }
  template <typename T>
  void add(const std::vector<T>& values) {
    add_bits(values.size());
    note(Token::Form::List, values.size());
    for (const T& value : values) add(value);
  }
  template <TupleLike T>
  void add(const T& values) {
    note(Token::Form::Tuple, std::tuple_size_v<T>);
    std::apply([this](const auto&... value) { (this->add(value), ...); }, values);
  }

 private:
  void add_number(c10::Scalar number) {
    numbers.push_back(std::move(number));
    note(Token::Form::Number);
  }
  void note(Token::Form form, size_t items = 0) const {
    if (tokens != nullptr) tokens->push_back({form, items, {}});
  }
  template <typename T>
  void note_constant(const T& value) const {
    if (tokens != nullptr) tokens->push_back({Token::Form::Constant, 0, Value(value)});
  }
};

/// Gives back what was added to a Flat, in the same order. It moves from `tensors`; text points into `bytes`.
struct Reader {
  at::Tensor* tensors;
  const c10::Scalar* numbers;
  const char* bytes;

  template <typename T>
  T take() {
    if constexpr (std::is_same_v<T, std::nullopt_t>) {
      return std::nullopt;
    } else if constexpr (Plain<T>) {
      return take_bits<T>();
    } else if constexpr (std::is_same_v<T, at::Tensor>) {
      return take<bool>() ? std::move(*tensors++) : at::Tensor();
    } else if constexpr (std::is_same_v<T, std::string>) {
      return std::string(take_text());
    } else if constexpr (std::is_same_v<T, c10::SymInt>) {
      return (numbers++)->toSymInt();
    } else if constexpr (std::is_same_v<T, c10::SymFloat>) {
      return (numbers++)->toSymFloat();
    } else if constexpr (std::is_same_v<T, c10::Scalar>) {
      return take<bool>() ? *numbers++ : take_scalar();
    } else if constexpr (kIsA<T, std::optional>) {
      return take<bool>() ? T(take<typename T::value_type>()) : T();
    } else if constexpr (kIsA<T, std::vector>) {
      T values;
      for (auto left = take<size_t>(); left > 0; --left) values.push_back(take<typename T::value_type>());
      return values;
    } else {
      static_assert(TupleLike<T>,
                    "fusee passes tensors, numbers, enums, strings, Scalar, SymInt and SymFloat, and any optional, "
                    "vector, tuple, pair or array of those");
      return take_tuple<T>(std::make_index_sequence<std::tuple_size_v<T>>());
    }
  }

  /// An argument may also borrow its text, which a result would outlive.
  template <typename T>
  T take_argument() {
    if constexpr (std::is_same_v<T, std::string_view>) {
      return take_text();
    } else if constexpr (std::is_same_v<T, const char*>) {
      return take_text().data();  // NOLINT(bugprone-suspicious-stringview-data-usage): it ends in a zero.
    } else {
      return take<T>();
    }
  }

 private:
  template <typename T>
  T take_bits() {
    T value{};
    std::memcpy(&value, std::exchange(bytes, bytes + sizeof(T)), sizeof(T));
    return value;
  }

  std::string_view take_text() {
    const auto size = take<size_t>();
    return {std::exchange(bytes, bytes + size + 1), size};
  }

  c10::Scalar take_scalar() {
    switch (take<c10::ScalarType>()) {
      case c10::kComplexDouble: return take_bits<c10::complex<double>>();
      case c10::kDouble: return take_bits<c10::complex<double>>().real();
      case c10::kUInt64: return take<uint64_t>();
      case c10::kBool: return take<int64_t>() != 0;
      default: return take<int64_t>();
    }
  }

  template <typename T, size_t... Indices>
  T take_tuple(std::index_sequence<Indices...> /*indices*/) {
    // Braces evaluate from left to right.
    return T{take<std::tuple_element_t<Indices, T>>()...};
  }
};

}  // namespace fusee::detail
