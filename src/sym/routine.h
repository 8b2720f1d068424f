// A Function for operands of given kinds, as code over words. For the files of this folder only.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>

#include "sym/function.h"

namespace fusee::sym {

struct Routine {
  /// False where `compute` gives nothing. A function of one operand ignores `b`.
  using Run = bool (*)(int64_t a, int64_t b, int64_t& result);

  /// Null where Python does not take operands of these kinds.
  Run run = nullptr;
  Number::Kind kind = Number::Kind::Int;
  bool may_fail = false;
};

/// It looks only at the operands' kinds, so the power of two ints is an int, and fails for a negative exponent.
Routine routine_of(Function function, std::span<const Number> operands);

/// Makes routines of lambdas. A parameter of type bool takes a bool, an int64_t an int too, and a floating one any
/// number. A lambda that may fail returns an optional.
namespace routines {

template <class T>
constexpr Number::Kind kKindOf = std::same_as<T, bool> ? Number::Kind::Bool
                                 : std::integral<T>    ? Number::Kind::Int
                                                       : Number::Kind::Float;
template <class T>
constexpr Number::Kind kKindOf<std::optional<T>> = kKindOf<T>;

template <class T, bool kIsFloat>
T load(int64_t word) {
  return kIsFloat ? static_cast<T>(std::bit_cast<double>(word)) : static_cast<T>(word);
}

template <class T>
bool store(T value, int64_t& word) {
  if constexpr (std::floating_point<T>) {
    word = std::bit_cast<int64_t>(static_cast<double>(value));
  } else {
    word = value;
  }
  return true;
}

template <class T>
bool store(std::optional<T> value, int64_t& word) {
  return value && store(*value, word);
}

template <class Lambda, bool kFloatA, bool kFloatB, class A, class... B>
bool run(int64_t a, [[maybe_unused]] int64_t b, int64_t& result) {
  return store(Lambda()(load<A, kFloatA>(a), load<B, kFloatB>(b)...), result);
}

template <class Lambda, class Result, class A, class... B>
Routine fit(Result (Lambda::* /*call*/)(A, B...) const, std::span<const Number> operands) {
  if (operands.size() != 1 + sizeof...(B)) return {};
  const Number::Kind a = operands.front().kind();
  const Number::Kind b = operands.back().kind();
  if (a > kKindOf<A> || ((b > kKindOf<B>) || ...)) return {};

  constexpr bool kA = std::floating_point<A>;
  constexpr bool kB = (std::floating_point<B> || ...);
  constexpr std::array kRuns{run<Lambda, false, false, A, B...>, run<Lambda, false, kB, A, B...>,
                             run<Lambda, kA, false, A, B...>, run<Lambda, kA, kB, A, B...>};
  const int variant = (a == Number::Kind::Float ? 2 : 0) + (b == Number::Kind::Float ? 1 : 0);
  return {kRuns[variant], kKindOf<Result>, !std::is_arithmetic_v<Result>};
}

/// Of the first lambda that takes the operands.
template <class... Lambdas>
Routine first_fit(std::span<const Number> operands) {
  Routine routine;
  static_cast<void>(((routine = fit(&Lambdas::operator(), operands)).run || ...));
  return routine;
}

}  // namespace routines
}  // namespace fusee::sym
