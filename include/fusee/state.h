// How a compiled function reads and changes C++ state. A trace hears only operators: it takes a captured double for a
// constant, and does not repeat an assignment. What goes through these functions holds for every call.
//
//   auto f = fusee::compile([&](const at::Tensor& x) {
//     fusee::write(calls, fusee::read(calls) + 1);
//     return x / at::Scalar(fusee::read(temperature));
//   });
//
// Outside a trace they just read, assign or do nothing, so the same code runs eagerly.
#pragma once

#include <c10/core/SymFloat.h>
#include <c10/core/SymInt.h>
#include <fusee/detail/module.h>

#include <algorithm>
#include <functional>
#include <memory>

namespace fusee {

/// Each call reads the variable at this address when it starts. A number is a symbol, and each value of a bool gets its
/// own trace. The variable must outlive the compiled function, or else a `require` must fail once it is gone.
c10::SymFloat read(const double& variable);
c10::SymInt read(const int64_t& variable);
bool read(const bool& variable);
/// A temporary, be it from a conversion, has no address to come back to.
template <typename T>
void read(const T&& variable) = delete;
template <typename T>
void read(const T& variable) = delete;

/// Each call assigns the variable at this address, which must live as `read` says.
void write(double& variable, const c10::SymFloat& value);
void write(int64_t& variable, const c10::SymInt& value);
void write(bool& variable, bool value);

/// The trace serves only calls at whose start `condition` holds. Conditions are asked in the order in which they were
/// given, and before any variable is read.
void require(std::function<bool()> condition);

/// Runs `effect` at the end of each call that does not throw, or at once if no compiled function is running. Later
/// calls run the very `effect` that the trace was given, so it must not refer to the function's locals.
void after_call(std::function<void()> effect);

/// The trace depends on whether this closed-over tensor has a `.grad`, or changes that, before any operator uses it.
void watch(const at::Tensor& tensor);

/// The trace depends on this closed-over module's submodules, and on their train() or eval().
template <detail::ModuleHandle Handle>
void watch(const Handle& handle) {
  const auto tree = [module = &*handle] {
    detail::Flat flat;
    detail::add_module_tree(flat, *module);
    return flat.bytes;
  };
  // The tree has their addresses, which others may get once they are gone.
  std::vector<std::weak_ptr<const void>> modules;
  if (const auto self = handle->weak_from_this(); !self.expired()) modules.emplace_back(self);
  for (const auto& module : handle->modules(/*include_self=*/false)) modules.emplace_back(module);
  require([modules, tree, traced = tree()] {
    return std::ranges::none_of(modules, [](const auto& module) { return module.expired(); }) && tree() == traced;
  });
  for (const at::Tensor& parameter : handle->parameters()) watch(parameter);
}

}  // namespace fusee
