// What a loaded function takes, gives and keeps: tensors, plain values, and containers of those.
#pragma once

#include <ATen/core/Tensor.h>

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

namespace fusee {

class Value {
 public:
  /// A Record is what is left of an instance of a class: its fields, by name.
  enum class Kind : uint8_t { None, Bool, Int, Float, String, Dtype, Device, Tensor, Tuple, List, Dict, Record };

  Value() = default;
  // NOLINTBEGIN(google-explicit-constructor): a call takes its arguments as they are written.
  Value(std::nullopt_t /*none*/) {}
  template <std::integral T>
  Value(T number) : leaf_(static_cast<std::conditional_t<std::same_as<T, bool>, bool, int64_t>>(number)) {}
  Value(double number) : leaf_(number) {}
  Value(std::string text) : leaf_(std::move(text)) {}
  Value(const char* text) : leaf_(std::string(text)) {}
  Value(c10::ScalarType dtype) : leaf_(dtype) {}
  Value(c10::Device device) : leaf_(device) {}
  /// An undefined tensor is None.
  Value(at::Tensor tensor) {
    if (tensor.defined()) leaf_ = std::move(tensor);
  }
  template <typename T>
  Value(const std::optional<T>& value) : Value(value ? Value(*value) : Value()) {}
  template <typename T>
  Value(const std::vector<T>& items) : Value(Kind::List, std::vector<Value>(items.begin(), items.end())) {}
  template <typename... Ts>
  Value(const std::tuple<Ts...>& items)
      : Value(Kind::Tuple, std::apply([](const Ts&... item) { return std::vector<Value>{Value(item)...}; }, items)) {}
  /// As `tensor`, so that `at::Tensor y = f(x)` reads as it does for a compiled function.
  operator at::Tensor() const { return tensor(); }
  // NOLINTEND(google-explicit-constructor)

  /// A Dict and a Record have a key for each item, and so has a Tuple with named fields.
  Value(Kind container, std::vector<Value> items, std::vector<Value> keys = {});

  Kind kind() const { return is_container() ? container_ : static_cast<Kind>(leaf_.index()); }
  bool is_container() const { return container_ != Kind::None; }

  /// Each of these throws fusee::Error for a value of another kind.
  bool to_bool() const;
  int64_t to_int() const;
  double to_float() const;
  const std::string& text() const;
  c10::ScalarType dtype() const;
  c10::Device device() const;
  const at::Tensor& tensor() const;

  /// Empty unless it is a container.
  const std::vector<Value>& items() const { return items_; }
  const std::vector<Value>& keys() const { return keys_; }
  /// These throw fusee::Error if there is no such item.
  const Value& operator[](size_t position) const;
  const Value& operator[](std::string_view key) const;

  /// Floats are compared by their bits, and tensors by their identity.
  bool is_same(const Value& other) const;
  /// A plain value as Python writes it, and anything else by its kind: "0.5", "a tuple of 2 items".
  std::string str() const;

 private:
  template <typename T>
  const T& leaf(const char* wanted) const;

  /// In the order of `Kind`.
  std::variant<std::monostate, bool, int64_t, double, std::string, c10::ScalarType, c10::Device, at::Tensor> leaf_;
  Kind container_ = Kind::None;
  std::vector<Value> items_;
  std::vector<Value> keys_;
};

}  // namespace fusee
