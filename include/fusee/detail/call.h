// A call of a callable or a module, with the types of its arguments.
#pragma once

#include <fusee/detail/core.h>
#include <fusee/detail/parameters.h>
#include <fusee/state.h>

#include <functional>
#include <source_location>

namespace fusee::detail {

template <typename Source>
std::string name_of(const Source& source, const std::source_location& place) {
  std::string name = "the function";
  if constexpr (ModuleHandle<Source>) name = source->name();
  const std::string_view path = place.file_name();
  return c10::str(name, " (", path.substr(path.find_last_of('/') + 1), ":", place.line(), ")");
}

template <typename Source, typename... Args>
auto call_source(Source& source, Args&... args) {
  if constexpr (ModuleHandle<Source>) {
    return source->forward(args...);
  } else {
    return std::invoke(source, args...);
  }
}

/// Its address tells one list of types from another.
template <typename... Types>
inline constexpr char kTypeTag = 0;

/// `Args` are the arguments' types without their references.
template <typename Source, typename... Args>
class TypedCall final : public Call {
 public:
  using Result = decltype(call_source(std::declval<Source&>(), std::declval<Args&>()...));

  explicit TypedCall(Source& source, Args&... args) : source_(&source), args_(args...) { flatten(arguments, args...); }

  /// Once the call is answered.
  Result result() && {
    if constexpr (!std::is_void_v<Result>) return std::move(*result_);  // NOLINT(bugprone-unchecked-optional-access)
  }

 private:
  using Kept = std::conditional_t<std::is_void_v<Result>, std::tuple<>, Result>;

  void run() override {
    // The trace of a function that calls this one depends on the module too.
    if constexpr (ModuleHandle<Source>) {
      if (is_in_trace()) watch(*source_);
    }
    result_.emplace(std::apply([this](Args&... args) { return run_source(args...); }, args_));
  }

  void run_on([[maybe_unused]] Reader given, Observer observe) override {
    if constexpr (ModuleHandle<Source>) {
      for (const at::Tensor& parameter : (*source_)->parameters()) watch(parameter);
    }
    run_on_copies({given.take_argument<std::decay_t<const Args>>()...}, observe, std::index_sequence_for<Args...>());
  }

  void set_result(Reader result) override { result_.emplace(result.take<Kept>()); }

  std::shared_ptr<void> addressed() const override {
    if constexpr (ModuleHandle<Source>) {
      auto modules = (*source_)->modules(/*include_self=*/false);
      return std::make_shared<decltype(modules)>(std::move(modules));
    } else {
      return nullptr;
    }
  }

  template <size_t... Indices>
  void run_on_copies([[maybe_unused]] std::tuple<std::decay_t<const Args>...> copies, Observer observe,
                     std::index_sequence<Indices...> /*indices*/) {
    const Kept result = run_source(as_passed<Args>(std::get<Indices>(copies))...);
    std::vector<Token> argument_tokens;
    std::vector<Token> result_tokens;
    Flat flat_arguments{.tokens = &argument_tokens};
    flatten(flat_arguments, std::get<Indices>(copies)...);
    Flat flat_result{.tokens = &result_tokens};
    flat_result.add(result);
    if (observe(flat_arguments, flat_result)) (assign(std::get<Indices>(args_), std::get<Indices>(copies)), ...);
  }

  template <typename Arg, typename Copy>
  static std::conditional_t<std::is_const_v<Arg>, const Copy&, Copy&> as_passed(Copy& copy) {
    return copy;
  }

  /// What the function did to an argument that it took by reference must reach the caller. Borrowed text stays.
  template <typename Arg, typename Copy>
  static void assign(Arg& arg, Copy& copy) {
    if constexpr (std::is_same_v<Arg, Copy> && !std::is_pointer_v<Arg> && !std::is_same_v<Arg, std::string_view>) {
      arg = std::move(copy);
    }
  }

  template <typename... Values>
  Kept run_source(Values&... values) {
    if constexpr (std::is_void_v<Result>) {
      call_source(*source_, values...);
      return {};
    } else {
      return call_source(*source_, values...);
    }
  }

  template <typename... Values>
  void flatten(Flat& flat, const Values&... values) const {
    (flat.add(values), ...);
    flat.add_bits(&kTypeTag<Result, std::decay_t<const Args>...>);
    if constexpr (ModuleHandle<Source>) add_module_tree(flat, **source_);
  }

  Source* source_;
  std::tuple<Args&...> args_;
  std::optional<Kept> result_;
};

/// Gives `use` the call of `source` on `args`.
template <typename Source, typename Use, typename... Args>
auto with_call(Source& source, Use use, Args&... args) {
  const auto make_call = [&](auto&&... passed) {
    TypedCall<Source, std::remove_reference_t<decltype(passed)>...> call(source, passed...);
    return use(call);
  };
  return [&]<size_t... Indices>(std::index_sequence<Indices...> /*indices*/) {
    return make_call(as_parameter<Source, Indices>(args)...);
  }(std::index_sequence_for<Args...>());
}

/// Lets `core` answer a call of `source`.
template <typename Core, typename Source, typename... Args>
auto answer(const Core& core, Source& source, Args&... args) {
  const auto use = [&](auto& call) {
    core(call);
    return std::move(call).result();
  };
  return with_call(source, use, args...);
}

}  // namespace fusee::detail
