#include "api/cpp/state.h"

#include <c10/util/ScopeExit.h>
#include <fusee/error.h>
#include <fusee/state.h>

#include <algorithm>

// Null unless the program runs under AddressSanitizer.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::weak]] void* __asan_get_current_fake_stack();
extern "C" [[gnu::weak]] void* __asan_addr_is_in_fake_stack(void* fake_stack, void* address, void** begin, void** end);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace fusee::api {
namespace {

thread_local StateLog* current_log = nullptr;
/// Those of the call that is running eagerly.
thread_local Effects* pending_effects = nullptr;

template <typename T>
auto set_while_in_scope(T*& slot, T* value) {
  return c10::make_scope_exit([&slot, before = std::exchange(slot, value)] { slot = before; });
}

/// AddressSanitizer moves locals off the stack. For one of those, this gives the frame that it belongs to.
const void* home_of(Variable variable) {
  void* address = std::visit([](void* pointer) { return pointer; }, variable);
  if (__asan_get_current_fake_stack == nullptr) return address;
  const void* frame = __asan_addr_is_in_fake_stack(__asan_get_current_fake_stack(), address, nullptr, nullptr);
  return frame != nullptr ? frame : address;
}

c10::Scalar load(Variable variable) {
  return std::visit([](const auto* address) { return c10::Scalar(*address); }, variable);
}

void assign(Variable variable, const c10::Scalar& value) {
  std::visit([&]<typename T>(T* address) { *address = value.to<T>(); }, variable);
}

template <typename T>
c10::Scalar read_variable(const T& variable) {
  StateLog* log = StateLog::current_or_throw();
  // Only a variable that was given to `write` is ever assigned.
  return log != nullptr ? log->read(const_cast<T*>(&variable)) : c10::Scalar(variable);
}

void write_variable(Variable variable, const c10::Scalar& value) {
  StateLog* log = StateLog::current_or_throw();
  log != nullptr ? log->write(variable, value) : assign(variable, value);
}

}  // namespace

bool StateUse::conditions_hold() const {
  return std::ranges::all_of(conditions, [](const auto& condition) { return condition(); });
}

bool StateUse::bind(runtime::Words& words) const {
  if (!conditions_hold()) return false;
  Scalars scalars;
  for (const Variable& variable : read) scalars.push_back(load(variable));
  return values.match(scalars, words);
}

void StateUse::conclude(const Scalars& numbers) const {
  const c10::Scalar* next = numbers.end() - written.size();
  for (const Variable& variable : written) assign(variable, *next++);
  for (const auto& effect : effects) effect();
}

// The kernel of a recorded operator runs again in each call, and so needs no log.
StateLog* StateLog::current() { return tracing::Tracer::is_recording() ? current_log : nullptr; }

StateLog* StateLog::current_or_throw() {
  if (current_log != nullptr || !tracing::Tracer::is_recording()) return current();
  throw Error(
      "fusee: C++ state cannot be followed from a trace of Python, or from the backward pass of a function's results. "
      "Pass the value in a tensor.");
}

void StateLog::run(c10::function_ref<void()> function) {
  stack_top_ = __builtin_frame_address(0);
  const auto restore = set_while_in_scope(current_log, this);
  // A trace that was refused from the start hears nothing, and its effects are those of an eager call.
  run_with_effects(function);
  // The variables may be gone if they do not.
  if (!use_.conditions_hold()) return;
  for (const auto& entry : values_) check_unchanged(entry.first);
}

StateUse StateLog::finish(std::vector<sym::Number>& numbers) && {
  use_.values = NumberPattern(std::move(first_values_));
  for (const Variable& variable : use_.written) numbers.push_back(values_.at(variable));
  return std::move(use_);
}

c10::Scalar StateLog::read(Variable variable) {
  if (is_local(variable)) return load(variable);
  if (!values_.contains(variable)) {
    const tracing::Origin origin{std::hash<Variable>()(variable), /*is_state=*/true, std::vector{true}};
    use_.read.push_back(variable);
    values_[variable] = first_values_.emplace_back(tracer_->number(constant_of(load(variable)), origin));
  }
  check_unchanged(variable);
  return tracer_->is_refused() ? load(variable) : scalar_for(values_.at(variable), *tracer_->symbols());
}

void StateLog::write(Variable variable, const c10::Scalar& value) {
  tracing::Symbols& symbols = *tracer_->symbols();
  const sym::Number number = number_in(value, symbols);
  assign(variable, scalar_for(symbols.scope().example(number), symbols));
  if (is_local(variable)) return;
  values_[variable] = number;
  if (std::ranges::count(use_.written, variable) == 0) use_.written.push_back(variable);
}

bool StateLog::is_local(Variable variable) const {
  const void* address = home_of(variable);
  if (std::less()(address, static_cast<const void*>(__builtin_frame_address(0))) || std::less()(stack_top_, address)) {
    return false;
  }
  tracer_->refuse("it gives one of its own locals to fusee::read or fusee::write. Capture the variable by reference.");
  return true;
}

void StateLog::check_unchanged(Variable variable) const {
  if (constant_of(load(variable)) == tracer_->symbols()->scope().example(values_.at(variable))) return;
  tracer_->refuse(
      "it assigns to a variable that it reads with fusee::read, as a scheduler does to a learning rate. Use "
      "fusee::write or fusee::after_call, or do that outside the function.");
}

void run_with_effects(c10::function_ref<void()> function) {
  Effects effects;
  {
    const auto restore = set_while_in_scope(pending_effects, &effects);
    function();
  }
  for (const auto& effect : effects) effect();
}

}  // namespace fusee::api

namespace fusee {

c10::SymFloat read(const double& variable) { return api::read_variable(variable).toSymFloat(); }
c10::SymInt read(const int64_t& variable) { return api::read_variable(variable).toSymInt(); }
bool read(const bool& variable) { return api::read_variable(variable).toBool(); }

void write(double& variable, const c10::SymFloat& value) { api::write_variable(&variable, value); }
void write(int64_t& variable, const c10::SymInt& value) { api::write_variable(&variable, value); }
void write(bool& variable, bool value) { api::write_variable(&variable, value); }

void require(std::function<bool()> condition) {
  if (api::StateLog* log = api::StateLog::current()) log->require(std::move(condition));
}

void after_call(std::function<void()> effect) {
  if (api::StateLog* log = api::StateLog::current_or_throw()) return log->after_call(std::move(effect));
  api::pending_effects != nullptr ? api::pending_effects->push_back(std::move(effect)) : effect();
}

void watch(const at::Tensor& tensor) {
  api::StateLog* log = api::StateLog::current();
  if (log != nullptr && tensor.defined()) log->tracer().notice(tensor);
}

}  // namespace fusee
