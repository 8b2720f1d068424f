#include "trace/symbolic/gate.h"

#include <ATen/TensorUtils.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <array>

#include "support/embedder.h"
#include "trace/limits.h"
#include "trace/symbolic/numbers.h"
#include "trace/symbolic/substitutes.h"

namespace fusee::tracing {
namespace {

using Stance = Symbols::Stance;

/// Composite operators that ask whether a size is zero or one only to choose among ways that give the same values, or
/// to broadcast, which their parts check again.
constexpr auto kBroadcasts =
    std::to_array<std::string_view>({"aten::broadcast_tensors", "aten::einsum", "aten::linalg_matmul", "aten::linear",
                                     "aten::matmul", "aten::take_along_dim", "aten::tensordot"});
/// Likewise, but these choose between a view and a copy.
constexpr auto kReshapes = std::to_array<std::string_view>(
    {"aten::contiguous", "aten::flatten", "aten::ravel", "aten::reshape", "aten::reshape_as"});

/// Those whose derivatives can take a symbolic Scalar. Others compare it or negate it, which ATen cannot.
constexpr auto kSaveNumbers = std::to_array<std::string_view>(
    {"add", "addcdiv", "addcmul", "addmm", "baddbmm", "clamp", "clamp_max", "clamp_min", "copy", "div", "fill",
     "hardtanh", "index_fill", "leaky_relu", "masked_fill", "mul", "rsub", "sub", "where"});

bool saves_numbers(const c10::OperatorHandle& op) {
  std::string_view name = op.operator_name().name;
  name.remove_prefix(name.rfind(':') + 1);
  if (name.ends_with('_')) name.remove_suffix(1);
  return is_builtin(op) && std::ranges::count(kSaveNumbers, name) > 0;
}

bool is_size(const c10::Argument& argument) {
  return argument.real_type()->annotation_str().find("int") != std::string::npos;
}

bool is_named(const c10::OperatorHandle& op, std::string_view name) { return op.operator_name().name == name; }

bool is_among(const c10::OperatorHandle& op, std::span<const std::string_view> names) {
  return std::ranges::count(names, op.operator_name().name) > 0 && !op.schema().is_mutable();
}

bool holds_wrapper(const c10::IValue& value) {
  if (value.isList()) return std::ranges::any_of(value.toListRef(), holds_wrapper);
  return value.isTensor() && value.toTensor().defined() && wrappers::family_of(value.toTensor()) != nullptr;
}

/// A wrapper's handler, or a hook on saved tensors. It must see what it would in eager: a checkpoint's second run may
/// come after the trace, and has to save the same tensors.
bool runs_users_code(Arguments arguments, bool is_observed) {
  return is_observed || std::ranges::any_of(arguments, holds_wrapper);
}

bool holds_exotic_tensor(const c10::IValue& value) {
  if (value.isList()) return std::ranges::any_of(value.toListRef(), holds_exotic_tensor);
  return value.isTensor() && value.toTensor().defined() && !is_plain(value.toTensor()) &&
         wrappers::family_of(value.toTensor()) == nullptr;
}

}  // namespace

void Gate::on_entry(const c10::OperatorHandle& op, torch::jit::Stack& stack, c10::function_ref<void()> run) {
  const Call call{op, stack, run, stack.size() - op.schema().arguments().size(), runtime::Modes::current().is_observed};
  if (!Hook::is_listening()) {
    // The kernel of a custom operator may have closed over a symbolic number.
    for (c10::IValue& value : call.values()) pin_numbers(*ledger_->symbols, value);
    return run();
  }
  if (ledger_->rehearsal) {
    for (const c10::IValue& value : call.values()) note_saved(value);
  }
  ledger_->saves_through_hooks = ledger_->saves_through_hooks || call.is_observed;
  if (ledger_->symbols->stance == Stance::General) return run();
  log_.flush("before", op);
  prepare(call);
  if (needs_constants(call.arguments())) {
    run_as(Stance::Constant, call);
  } else {
    run_symbolically(call);
  }
  log_.flush("in", op);
}

/// kNoAlias unless the first value, a tensor, is a proxy.
AliasId Gate::first_alias(std::span<const c10::IValue> values) const {
  const AliasId* alias = ledger_->proxies->alias_of(values.front().toTensor());
  return alias != nullptr ? *alias : kNoAlias;
}

void Gate::prepare(const Call& call) const {
  copies_->close_question(is_named(call.op, "aten::contiguous") ? first_alias(call.values()) : kNoAlias);
  for (const c10::IValue& value : call.values()) note_wrappers(value);
  // Composite operators resize their out= argument past the dispatcher.
  const bool is_composite = call.op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd);
  for (size_t i = 0; i < call.values().size(); ++i) {
    adopt_numbers(*ledger_->symbols, call.values()[i]);
    if (is_composite && call.op.schema().arguments()[i].is_out()) pin(call.values()[i]);
  }
  if (!is_composite && c10::GradMode::is_enabled() && needs_gradient(call.arguments())) prepare_to_save(call);
}

/// In C++, nobody else finds those that the function closes over.
void Gate::note_wrappers(const c10::IValue& value) const {
  if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) note_wrappers(item);
  }
  if (!value.isTensor() || !holds_wrapper(value)) return;
  ledger_->has_wrappers = true;
  if (ledger_->symbols->language) return;
  const auto is_own = [&](const at::Tensor& part) { return ledger_->proxies->alias_of(part) != nullptr; };
  runtime::Tensors parts;
  wrappers::family_of(value.toTensor())->form_of(value.toTensor())->take_apart(value.toTensor(), parts);
  if (std::ranges::none_of(parts, is_own)) ledger_->standings.note(value.toTensor(), /*is_late=*/true);
}

void Gate::prepare_to_save(const Call& call) const {
  for (size_t i = 0; i < call.values().size(); ++i) {
    c10::IValue& value = call.values()[i];
    const std::optional<graph::Argument> symbolic = numbers_in(*ledger_->symbols, value);
    if (!symbolic || is_size(call.op.schema().arguments()[i])) continue;
    // A language's own node must not outlive the trace, and a wrapper's handler can take no other.
    const bool is_unsavable =
        value.isSymBool() || (value.isSymFloat() && std::ranges::any_of(call.values(), holds_wrapper));
    if (!saves_numbers(call.op) || is_unsavable) {
      pin_numbers(*ledger_->symbols, value);
    } else if (value.isSymFloat()) {
      value = c10::SymFloat(ledger_->symbols->node(symbolic->numbers.front()));
    } else if (value.isTensor()) {
      ledger_->saved_numbers.emplace_back(value.toTensor(), symbolic->numbers.front());
    }
  }
}

void Gate::note_saved(const c10::IValue& value) const {
  if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) note_saved(item);
  } else if (value.isTensor()) {
    if (const auto node = torch::autograd::get_current_node())
      ledger_->saved[value.unsafeToTensorImpl()].insert(node.get());
  }
}

bool Gate::needs_constants(Arguments arguments) const {
  return ledger_->symbols->stance == Stance::Constant || verdict_->is_refused() ||
         std::ranges::any_of(arguments, holds_exotic_tensor);
}

void Gate::pin(c10::IValue& value) const {
  pin_numbers(*ledger_->symbols, value);
  if (value.isList()) {
    for (c10::IValue item : value.toListRef()) pin(item);
  } else if (value.isTensor() && value.toTensor().defined()) {
    ledger_->pin(value.toTensor());
    if (value.toTensor().is_view()) ledger_->pin(value.toTensor()._base());
  }
}

void Gate::run_as(Stance stance, const Call& call) const {
  Stance& current = ledger_->symbols->stance;
  const auto restore = c10::make_scope_exit([&current, before = std::exchange(current, stance)] { current = before; });
  if (stance == Stance::Constant) {
    for (c10::IValue& value : call.values()) pin(value);
  } else if (run_substitute(*ledger_->symbols, call.op, call.stack)) {
    return;
  }
  call.run();
}

/// Each way guards more than the one before. What an attempt has recorded stays, and is not used.
void Gate::run_symbolically(const Call& call) const {
  const bool reshapes_proxy = is_among(call.op, kReshapes) && first_alias(call.values()) != kNoAlias;
  const bool may_generalise =
      (reshapes_proxy || is_among(call.op, kBroadcasts)) && !runs_users_code(call.arguments(), call.is_observed);
  if (may_generalise && attempt(Stance::General, call)) return;
  if (verdict_->is_abandoned() || !attempt(Stance::Exact, call)) run_as(Stance::Constant, call);
}

/// False if the arguments are back on the stack, for another attempt.
bool Gate::attempt(Stance stance, const Call& call) const {
  c10::SmallVector<c10::IValue, 8> arguments(call.values().begin(), call.values().end());
  const Ledger::Moment start = ledger_->now();
  try {
    run_as(stance, call);
    if (stance == Stance::Exact || accept_general_result(call, arguments)) return true;
  } catch (const std::exception& error) {
    rethrow_if_interrupt(error);
    // The user's code has thrown it, as a checkpoint's hook does to stop early.
    if (dynamic_cast<const c10::Error*>(&error) == nullptr && runs_users_code(arguments, call.is_observed)) throw;
    // A kernel has only the examples, so its error is eager's own, unless a general answer led to it.
    const bool is_final = verdict_->is_abandoned() || !is_builtin(call.op) || ledger_->has_effects_since(start);
    if (stance == Stance::Exact && is_final) {
      for (c10::IValue& value : arguments) pin(value);
      throw;
    }
  }
  call.stack.resize(call.start);
  call.stack.insert(call.stack.end(), arguments.begin(), arguments.end());
  return false;
}

/// False for a copy where eager gives a view in this very call.
bool Gate::accept_general_result(const Call& call, Arguments arguments) const {
  if (!is_among(call.op, kReshapes)) return true;
  const AliasId source = first_alias(arguments);
  const AliasId result = first_alias(call.values());
  if (result == kNoAlias) return false;
  if (ledger_->buffer_of(source) == ledger_->buffer_of(result)) return true;

  const Proxies::Alert quiet(*ledger_->proxies, nullptr);
  const at::Tensor& from = arguments.front().toTensor();
  std::optional<c10::MemoryFormat> format;
  if (is_named(call.op, "aten::contiguous")) format = arguments.back().toMemoryFormat();
  if (is_named(call.op, "aten::ravel")) format = c10::MemoryFormat::Contiguous;
  const c10::IntArrayRef sizes = call.stack.back().toTensor().sizes();
  if (format ? from.is_contiguous(*format)
             : at::detail::computeStride(from.sizes(), from.strides(), sizes).has_value()) {
    return false;
  }
  copies_->add(source, result, format);
  return true;
}

}  // namespace fusee::tracing
