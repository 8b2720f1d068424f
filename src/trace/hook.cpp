#include "trace/hook.h"

#include <ATen/autocast_mode.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <algorithm>
#include <array>

#include "runtime/guards.h"
#include "trace/collectives.h"
#include "trace/keys.h"
#include "trace/schema.h"
#include "trace/symbolic/numbers.h"
#include "trace/verdict.h"

namespace fusee::tracing {
namespace {

constexpr c10::DispatchKeySet kBelowKey(c10::DispatchKeySet::FULL_AFTER, kKey);
constexpr c10::DispatchKeySet kBelowUpperKey(c10::DispatchKeySet::FULL_AFTER, kUpperKey);

thread_local Overseer* current_overseer = nullptr;
thread_local Listener* current_listener = nullptr;
thread_local std::string outermost_operator;
/// The one that the listener is running, if any.
thread_local const c10::OperatorHandle* heard_operator = nullptr;

/// Composite operators that read an operand through a pointer. Only a proxy would notice that.
constexpr auto kUnheardReaders = std::to_array<std::string_view>(
    {"aten::tensor_split.tensor_indices_or_sections", "aten::ctc_loss.Tensor", "aten::_pad_packed_sequence.",
     "aten::lstm.data", "aten::gru.data", "aten::rnn_tanh.data", "aten::rnn_relu.data"});

/// Another such, but too common to be refused. It is recorded whole wherever it would read that way.
constexpr const char* kKeptWhole = "max_pool1d";

bool is_kept_whole(const c10::OperatorHandle& op) {
  static const c10::OperatorName name(c10::str("aten::", kKeptWhole), "");
  return op.operator_name() == name;
}

/// In the place of the composite kernel among autograd's. Outside a trace it is that kernel.
void keep_whole(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const at::Tensor& self = torch::jit::peek(*stack, 0, op.schema().arguments().size()).toTensor();
  if (!keys.has(kKey) || (self.requires_grad() && c10::GradMode::is_enabled()) || runtime::has_tangent(self)) {
    return op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
  }
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

bool cuts_gradient(const at::RecordFunction& call) {
  const std::string_view name = call.name();
  // `zeros_like` and its kin are always called from below autograd, and have no derivative.
  const bool skips_autograd = c10::GradMode::is_enabled() && !name.ends_with("_like") &&
                              c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutogradFunctionality);
  return (skips_autograd || name == "aten::detach_") && needs_gradient(call.inputs());
}

bool is_hidden_collective(const at::RecordFunction& call) {
  return heard_operator != nullptr && !is_collective(*heard_operator) &&
         std::string_view(call.name()).starts_with("c10d::");
}

bool is_key_lost() {
  const c10::impl::LocalDispatchKeySet local = c10::impl::tls_local_dispatch_key_set();
  const c10::DispatchKeySet on = local.included_ - local.excluded_;
  // A transform of torch.func ends by dispatching anew, through the upper key.
  if (kIsKeyShared && (on.has(kUpperKey) || on.has(c10::DispatchKey::FuncTorchDynamicLayerBackMode))) return false;
  return Hook::is_listening() && !on.has(kKey);
}

/// It is too late for `call`, unless a mode takes that first, or it has no values, as when a fake tensor is made.
void recover_key(const at::RecordFunction& call) {
  c10::impl::tls_set_dispatch_key_included(kKey, true);
  if (is_for_fake_tensors() || c10::impl::dispatch_mode_enabled()) return;
  const auto is_meta = [](const c10::IValue& input) { return input.isTensor() && input.toTensor().is_meta(); };
  if (std::ranges::none_of(call.inputs(), is_meta)) current_listener->on_key_lost();
}

struct Outermost : at::ObserverContext {};

/// Composite operators are taken apart above the key, and `detach_` ends there, so only the profiler's callbacks tell
/// of them.
at::CallbackHandle observe_operators() {
  const auto enter = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    if (Hook::is_listening() && cuts_gradient(call)) current_listener->on_unheard_detach();
    if (is_key_lost()) recover_key(call);
    if (is_hidden_collective(call)) current_listener->on_hidden_collective(name_of(*heard_operator));
    if (!outermost_operator.empty() || !std::string_view(call.name()).starts_with("aten::")) return nullptr;
    outermost_operator = call.name();
    const std::string overload = c10::str(call.name(), ".", call.overload_name());
    // torch.tensor([x]) reads x with the key switched off.
    const bool is_hidden_item =
        outermost_operator == "aten::item" && heard_operator == nullptr && !Hook::is_listening();
    if (Hook::is_active() && is_hidden_item) current_listener->on_hidden_item();
    if (Hook::is_active() && std::ranges::count(kUnheardReaders, overload) > 0) {
      current_listener->on_unheard_read(outermost_operator);
    }
    return std::make_unique<Outermost>();
  };
  const auto leave = [](const at::RecordFunction& /*call*/, at::ObserverContext* context) {
    if (context != nullptr) outermost_operator.clear();
  };
  return at::addThreadLocalCallback(
      at::RecordFunctionCallback(enter, leave).needsInputs(true).scopes({at::RecordScope::FUNCTION}));
}

/// A profiler that records shapes would read the storage of each proxy, and pin its sizes.
std::vector<at::CallbackHandle> silence_observers_of_inputs() {
  std::vector<at::CallbackHandle> silenced;
  for (const at::RecordFunctionCallbacksEntry& entry : at::get_record_function_tls_().sorted_tls_callbacks_) {
    if (entry.enabled_ && entry.callback_.needsInputs()) silenced.push_back(entry.handle_);
  }
  std::ranges::for_each(silenced, at::disableCallback);
  return silenced;
}

/// Autograd's keys take composite operators apart. Without them, as in inference mode, these arrive whole.
bool is_composite(const c10::OperatorHandle& op, c10::DispatchKeySet below) {
  return op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) && !is_kept_whole(op) &&
         !below.has(c10::DispatchKey::NestedTensor) &&
         !op.hasKernelForDispatchKey(below.remove(c10::DispatchKey::BackendSelect).highestPriorityTypeId());
}

c10::DispatchKeySet keys_hidden_in(const c10::OperatorHandle& op) {
  return is_builtin(op) ? kBothKeys : c10::DispatchKeySet(kKey);
}

void tell_listener(const c10::OperatorHandle& op, torch::jit::Stack& stack, c10::function_ref<void()> run) {
  const c10::impl::ExcludeDispatchKeyGuard unheard(keys_hidden_in(op));
  const auto restore = c10::make_scope_exit([was = std::exchange(heard_operator, &op)] { heard_operator = was; });
  current_listener->on_call(op, stack, run);
}

/// Derivatives make zeros that have no memory. These get some, and keep the key by which ATen knows, above the hook,
/// that their product with a NaN is zero.
void make_marked_zeros(c10::DispatchKeySet below, torch::jit::Stack& stack) {
  static const c10::OperatorHandle zeros = c10::Dispatcher::singleton().findSchemaOrThrow("aten::zeros", "");
  tell_listener(zeros, stack, [&] {
    zeros.redispatchBoxed(below, &stack);
    const at::Tensor plain = torch::jit::pop(stack).toTensor();
    const at::Tensor marked = at::detail::make_tensor<c10::TensorImpl>(
        c10::Storage(plain.storage()), plain.key_set().add(c10::DispatchKey::ZeroTensor), plain.dtype());
    marked.unsafeGetTensorImpl()->set_sizes_contiguous(plain.sizes());
    stack.emplace_back(marked);
  });
}

void handle(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const c10::DispatchKeySet below = keys & kBelowKey;
  const auto run = [&] { op.redispatchBoxed(below, stack); };
  // Autograd's worker threads inherit the key, but have no listener.
  if (current_listener == nullptr || is_for_fake_tensors()) {
    const c10::impl::ExcludeDispatchKeyGuard unheard(keys_hidden_in(op));
    return run();
  }
  if (is_composite(op, below)) return op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
  if (is_collective(op) && restate_collective(op, *stack, tell_listener)) return;
  if (name_of(op) == "aten::_efficientzerotensor") return make_marked_zeros(below, *stack);
  tell_listener(op, *stack, run);
}

void oversee(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  std::optional<c10::impl::ForceDispatchKeyGuard> as_it_was;
  if (kIsKeyShared && Hook::is_active() && heard_operator == nullptr && !is_for_fake_tensors()) {
    as_it_was.emplace();
    Hook::resume();
    c10::impl::tls_set_dispatch_key_included(kKey, keys.has(c10::DispatchKey::Python));
    keys = keys.add(kKey);
  }
  const auto run = [&] { op.redispatchBoxed(keys & kBelowUpperKey, stack); };
  if (current_overseer != nullptr) return current_overseer->on_entry(op, *stack, run);
  std::ranges::for_each(std::span(*stack).last(op.schema().arguments().size()), settle_numbers);
  run();
}

c10::DispatchKeySet keys_to_include(bool is_overseen) {
  if (kIsKeyShared) return c10::DispatchKeySet(kUpperKey);
  return is_overseen ? kBothKeys : c10::DispatchKeySet(kKey);
}

}  // namespace

// On first use, so that merely loading fusee takes nothing from others.
void Hook::claim_keys() {
  static const bool claimed = [] {
    if (!take_keys(handle, oversee)) return false;
    static torch::Library autograd(torch::Library::IMPL, "aten", c10::DispatchKey::AutogradCPU, __FILE__, __LINE__);
    autograd.impl(kKeptWhole, torch::CppFunction::makeFromBoxedFunction<&keep_whole>());
    return true;
  }();
  if (claimed) return;
  throw Untraceable(
      c10::str("cannot be traced, as another library has taken the dispatch key ", kKey, " or ", kUpperKey, "."));
}

// A cast that autocast takes from its cache is not heard, and one that it puts there outlives the trace. The function
// may switch the cache on again, so it is also emptied.
Hook::Hook(Listener& listener, Overseer* overseer)
    : include_(keys_to_include(overseer != nullptr)),
      silenced_(silence_observers_of_inputs()),
      observer_(observe_operators()),
      autocast_cached_(at::autocast::is_autocast_cache_enabled()) {
  at::autocast::set_autocast_cache_enabled(false);
  at::autocast::clear_cache();
  current_listener = &listener;
  current_overseer = overseer;
}

Hook::~Hook() {
  current_listener = nullptr;
  current_overseer = nullptr;
  at::removeCallback(observer_);
  std::ranges::for_each(silenced_, at::reenableCallback);
  at::autocast::clear_cache();
  at::autocast::set_autocast_cache_enabled(autocast_cached_);
}

Hook::Pause::Pause() : ExcludeDispatchKeyGuard(kBothKeys) {}

void Hook::resume() { c10::impl::tls_set_dispatch_key_excluded(kKey, false); }

void Hook::settle_symbols() { c10::impl::tls_set_dispatch_key_included(kUpperKey, true); }

bool Hook::is_active() { return current_listener != nullptr; }

bool Hook::is_listening() { return is_active() && !c10::impl::tls_is_dispatch_key_excluded(kKey); }

const std::string& Hook::enclosing_operator() { return outermost_operator; }

}  // namespace fusee::tracing
