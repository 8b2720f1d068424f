// What stands behind include/fusee/state.h.
#pragma once

#include <functional>
#include <unordered_map>
#include <variant>
#include <vector>

#include "api/cpp/numbers.h"
#include "trace/tracer.h"

namespace fusee::api {

using Variable = std::variant<double*, int64_t*, bool*>;
using Effects = std::vector<std::function<void()>>;

/// What each call of a trace does with the function's C++ state.
struct StateUse {
  std::vector<std::function<bool()>> conditions;
  std::vector<Variable> read;
  /// One for each of `read`.
  NumberPattern values;
  std::vector<Variable> written;
  Effects effects;

  bool conditions_hold() const;
  /// Whether the state fits. Appends the words of the symbolic variables.
  bool bind(runtime::Words& words) const;
  /// `numbers` ends with one for each of `written`.
  void conclude(const Scalars& numbers) const;
};

/// Notes what a function does with its state while it is traced.
class StateLog {
 public:
  /// The log that this thread's own code is running under, or null.
  static StateLog* current();
  /// Likewise, but throws fusee::Error in a trace that has none, and would go stale.
  static StateLog* current_or_throw();

  explicit StateLog(tracing::Tracer& tracer) : tracer_(&tracer) {}

  /// Inside `Tracer::run`.
  void run(c10::function_ref<void()> function);
  /// Appends the last values of the written variables to `numbers`.
  StateUse finish(std::vector<sym::Number>& numbers) &&;

  tracing::Tracer& tracer() const { return *tracer_; }
  c10::Scalar read(Variable variable);
  void write(Variable variable, const c10::Scalar& value);
  void require(std::function<bool()> condition) { use_.conditions.push_back(std::move(condition)); }
  void after_call(std::function<void()> effect) { use_.effects.push_back(std::move(effect)); }

 private:
  /// Refuses the trace if it is one.
  bool is_local(Variable variable) const;
  void check_unchanged(Variable variable) const;

  tracing::Tracer* tracer_;
  /// The function's own frames lie below this address.
  const void* stack_top_ = nullptr;
  StateUse use_;
  std::vector<sym::Number> first_values_;
  std::unordered_map<Variable, sym::Number> values_;
};

/// Runs a compiled function's source with no trace of its own, and then what that left to `after_call`.
void run_with_effects(c10::function_ref<void()> function);

}  // namespace fusee::api
