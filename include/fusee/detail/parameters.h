// Reads a source's parameter types, so that a caller can pass a plain number where the source takes a symbolic one.
#pragma once

#include <c10/core/SymFloat.h>
#include <c10/core/SymInt.h>
#include <fusee/detail/module.h>

#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>

namespace fusee::detail {

// These are only ever named within decltype.
template <typename Result, typename... Parameters>
std::tuple<Parameters...>* parameters_of(std::function<Result(Parameters...)>);
template <typename Result, typename Module, typename... Parameters>
std::tuple<Parameters...>* parameters_of(Result (Module::*)(Parameters...));
template <typename Result, typename Module, typename... Parameters>
std::tuple<Parameters...>* parameters_of(Result (Module::*)(Parameters...) const);

/// A generic or overloaded source has none that can be told.
template <typename Source>
struct ParametersOf {
  using Pointer = std::tuple<>*;
};

template <typename Source>
  requires(!ModuleHandle<Source>) && requires(Source source) { std::function(source); }
struct ParametersOf<Source> {
  using Pointer = decltype(parameters_of(std::function(std::declval<Source>())));
};

template <ModuleHandle Source>
  requires requires(Source source) { parameters_of(&std::remove_cvref_t<decltype(*source)>::forward); }
struct ParametersOf<Source> {
  using Pointer = decltype(parameters_of(&std::remove_cvref_t<decltype(*std::declval<Source&>())>::forward));
};

template <typename T>
inline constexpr bool kIsSymbolic = std::is_same_v<T, c10::SymInt> || std::is_same_v<T, c10::SymFloat>;
template <typename T>
inline constexpr bool kIsSymbolic<std::optional<T>> = kIsSymbolic<T>;

/// `argument` itself, unless it is a plain number and parameter `Index` of the source is a symbolic one.
template <typename Source, size_t Index, typename Argument>
decltype(auto) as_parameter(Argument& argument) {
  using Parameters = std::remove_pointer_t<typename ParametersOf<Source>::Pointer>;
  if constexpr (std::is_arithmetic_v<Argument> && Index < std::tuple_size_v<Parameters>) {
    using Parameter = std::remove_cvref_t<std::tuple_element_t<Index, Parameters>>;
    return static_cast<std::conditional_t<kIsSymbolic<Parameter>, Parameter, Argument&>>(argument);
  } else {
    return (argument);
  }
}

}  // namespace fusee::detail
