// A Python bool, int or float, which may change from call to call.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <utility>

#include "sym/expr.h"

namespace fusee::sym {

class Number {
 public:
  enum class Kind : uint8_t { Bool, Int, Float };

  Number() = default;
  Number(Kind kind, Expr word) : kind_(kind), word_(std::move(word)) {}
  // NOLINTBEGIN(google-explicit-constructor): these are numbers as they stand.
  Number(Expr integer) : word_(std::move(integer)) {}
  template <std::integral T>
  Number(T value) : kind_(std::same_as<T, bool> ? Kind::Bool : Kind::Int), word_(static_cast<int64_t>(value)) {}
  template <std::floating_point T>
  Number(T value) : kind_(Kind::Float), word_(std::bit_cast<int64_t>(static_cast<double>(value))) {}
  // NOLINTEND(google-explicit-constructor)

  Kind kind() const { return kind_; }
  bool is_float() const { return kind_ == Kind::Float; }
  bool is_constant() const { return word_.is_constant(); }
  /// An int's value, a bool's as zero or one, and a float's bits. Only an int's is more than a constant or a parameter.
  const Expr& word() const { return word_; }
  /// Throws NotConstant.
  double to_double() const {
    return is_float() ? std::bit_cast<double>(word_.value()) : static_cast<double>(word_.value());
  }

  /// By kind and bits, so that a NaN equals itself and the two zeros differ.
  bool operator==(const Number&) const = default;

 private:
  Kind kind_ = Kind::Int;
  Expr word_;
};

std::ostream& operator<<(std::ostream& out, const Number& number);

}  // namespace fusee::sym
