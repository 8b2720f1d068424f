#include "trace/tracer.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <unordered_map>

#include "trace/bind_inputs.h"
#include "trace/bind_results.h"
#include "trace/escapes.h"
#include "trace/limits.h"
#include "trace/recorder.h"
#include "trace/separate.h"
#include "trace/stand_in.h"
#include "trace/trace.h"

namespace fusee::trace {

using Role = Declarations::Input::Role;

struct Tracer::State {
  /// What is left of a stand-in when the function is over.
  struct Argument {
    at::Tensor original;
    int outsider = 0;
  };

  explicit State(Settings given) : settings(std::move(given)) {
    likeness.modes = runtime::Modes::current();
    verdict.attempt([&] { require_plain(likeness.modes); });
    ledger.proxies->on_raw_access = [this](AliasId alias) { on_raw_access(alias); };
    ledger.proxies->on_storage_access = [this](AliasId alias) {
      if (Hook::enclosing_operator().empty()) on_raw_access(alias);
    };
    ledger.proxies->on_new_data = [this] {
      verdict.abandon_for("assigns the .data of a traced tensor. Write to it with copy_() instead.");
    };
  }

  void on_raw_access(AliasId alias) {
    if (const std::string& op = Hook::enclosing_operator(); !op.empty()) {
      return verdict.refuse_for(c10::str("calls ", op,
                                         ", which works on memory where the tracer cannot see it. "
                                         "Move that call out of the function."));
    }
    if (literals.accept_raw_access(alias)) return;
    verdict.refuse_for(
        "reads a traced tensor's memory directly, as .tolist(), .numpy(), .data_ptr() and printing do. Move that out "
        "of the function, or use torch.compile(backend=\"fusee\"), which splits the function around it.");
  }

  /// Declares a tensor that the function has as it is.
  void declare_bare(const at::Tensor& tensor, Role role) {
    const int known = ledger.find_outsider(tensor);
    likeness.tensors.push_back(known >= 0 ? ledger.outsiders[known].guard
                                          : runtime::TensorGuard::of(tensor, is_plain(tensor)));
    verdict.attempt([&] {
      if (ledger.proxies->alias_of(tensor) != nullptr) throw Untraceable("takes a tensor of its own making for state.");
      declared.inputs.push_back({role, ledger.meet(tensor)});
    });
  }

  at::Tensor declare_proxied(const at::Tensor& tensor) {
    const auto [entry, is_new] = stand_in_of.emplace(tensor.unsafeGetTensorImpl(), stand_ins.size());
    if (is_new) {
      const int outsider = ledger.add_outsider(tensor);
      stand_ins.emplace_back(tensor, ledger.proxies->wrap(tensor, ledger.outsiders[outsider].alias));
      arguments.emplace(stand_ins.back().proxy().unsafeGetTensorImpl(), Argument{tensor, outsider});
    }
    const at::Tensor& proxy = stand_ins[entry->second].proxy();
    const int outsider = arguments.at(proxy.unsafeGetTensorImpl()).outsider;
    declared.inputs.push_back({Role::ProxiedArgument, outsider});
    likeness.tensors.push_back(ledger.outsiders[outsider].guard);
    return proxy;
  }

  void record(c10::function_ref<void()> function) {
    generators.emplace(settings.generators);
    const auto stop_watching = c10::make_scope_exit([&] { generators->stop(); });
    Recorder recorder(ledger, literals, *generators, verdict);
    std::optional<Hook> hook;
    verdict.attempt([&] { hook.emplace(recorder); });
    const Proxies::Alert alert(*ledger.proxies, true);
    function();
  }

  void end_run() {
    verdict.locate = nullptr;
    for (const StandIn& stand_in : std::exchange(stand_ins, {})) {
      const int outsider = arguments.at(stand_in.proxy().unsafeGetTensorImpl()).outsider;
      ledger.outsiders[outsider].alias = *ledger.proxies->alias_of(stand_in.proxy());
      stand_in.hand_back();
    }
  }

  /// Only a change of the grad mode is replayed: Dynamo's graphs end with those.
  void check_modes_after_run() {
    runtime::Modes modes = runtime::Modes::current();
    if (modes.grad != likeness.modes.grad) grad_mode_after = std::exchange(modes.grad, likeness.modes.grad);
    if (modes != likeness.modes) {
      verdict.refuse_for(c10::str("changes ", difference(modes, likeness.modes), ". Do that outside the function."));
    }
  }

  const Argument* argument_for(const at::TensorBase& tensor) const {
    const auto found = arguments.find(tensor.unsafeGetTensorImpl());
    return found == arguments.end() ? nullptr : &found->second;
  }

  /// The caller must find its own tensor, and not the stand-in, in a result and behind a view.
  at::Tensor for_caller(const at::Tensor& result) {
    if (const Argument* argument = argument_for(result)) return argument->original;
    const Argument* base = result.is_view() && !result.requires_grad() ? argument_for(result._base()) : nullptr;
    if (base == nullptr || !is_plain(result) || base->original.dtype() != result.dtype() ||
        !base->original.is_alias_of(result)) {
      return result;
    }
    at::Tensor& view = views_for_caller[result.unsafeGetTensorImpl()];
    if (!view.defined()) view = base->original.as_strided(result.sizes(), result.strides(), result.storage_offset());
    return view;
  }

  void declare_result(const at::Tensor& tensor) {
    const Argument* argument = argument_for(tensor);
    const AliasId alias = ledger.use(tensor);
    literals.settle(tensor, alias);
    const int outsider = argument != nullptr ? argument->outsider : ledger.find_outsider(tensor);
    // An input comes back as it is, and a view made without gradients has only its base's flag.
    const bool is_bare_view = tensor.is_view() && !runtime::has_history(tensor) && ledger.usage_of(alias).is_outsider;
    if (tensor.requires_grad() && outsider < 0 && !is_bare_view) verdict.refuse_for(kNeedsGradient);
    declared.results.push_back({.tensor = runtime::WeakTensor(tensor.getIntrusivePtr()),
                                .alias = alias,
                                .outsider = outsider,
                                .counter = tensor.unsafeGetTensorImpl()->version_counter(),
                                .keys = tensor.key_set(),
                                .is_view = tensor.is_view(),
                                .requires_grad = tensor.requires_grad()});
  }

  /// `count` is how many references the entrance holds.
  void account_for(const at::Tensor& result, size_t count) {
    const auto [entry, is_new] = declared.result_references.emplace(result.unsafeGetTensorImpl(), 0);
    entry->second += count;
    if (is_new && result.is_view()) declared.result_references[result._base().unsafeGetTensorImpl()] += count;
  }

  void check_unseen_deeds() {
    if (ledger.proxies->was_used_by_another_thread()) {
      verdict.refuse_for("uses a traced tensor on another thread. Move that work out of the function.");
    }
    if (generators && (generators->saw_jump() || generators->saw_private_generator())) {
      verdict.refuse_for("makes, seeds or restores a random generator. Do that outside the function.");
    }
    if (!verdict.is_abandoned() && trace::has_escapes(ledger, declared)) {
      verdict.refuse_for("stores a traced tensor where later calls would not. Return it, or write it with copy_().");
    }
  }

  Settings settings;
  Verdict verdict;
  Ledger ledger;
  Literals literals{ledger};
  std::optional<GeneratorWatch> generators;
  Declarations declared;
  runtime::Guards likeness;
  std::optional<bool> grad_mode_after;

  std::vector<StandIn> stand_ins;
  /// By the original.
  std::unordered_map<const c10::TensorImpl*, size_t> stand_in_of;
  /// By the stand-in.
  std::unordered_map<const c10::TensorImpl*, Argument> arguments;
  std::unordered_map<const c10::TensorImpl*, at::Tensor> views_for_caller;
};

Tracer::Tracer() : Tracer(Settings()) {}

Tracer::Tracer(Settings settings) : state_(std::make_unique<State>(std::move(settings))) {}

Tracer::~Tracer() = default;

bool Tracer::is_active() { return Hook::is_active(); }

at::Tensor Tracer::argument(const at::Tensor& tensor, bool keep_identity) {
  const bool is_traceable = state_->verdict.attempt([&] { require_plain(tensor); });
  const bool is_in_autograd = tensor.requires_grad() || tensor.unsafeGetTensorImpl()->grad().defined();
  if (is_traceable && !keep_identity && !is_in_autograd) return state_->declare_proxied(tensor);
  state_->declare_bare(tensor, Role::BareArgument);
  return tensor;
}

void Tracer::run(c10::function_ref<void()> function, std::function<std::string()> locate) {
  State& state = *state_;
  if (is_refused() && state.settings.on_early_refusal) state.settings.on_early_refusal(state.verdict.reason());
  state.verdict.locate = std::move(locate);
  try {
    state.record(function);
  } catch (...) {
    state.end_run();
    throw;
  }
  state.end_run();
  state.check_modes_after_run();
}

void Tracer::state(const at::Tensor& tensor) { state_->declare_bare(tensor, Role::State); }

void Tracer::hide_state() { state_->declared.state_is_hidden = true; }

at::Tensor Tracer::result(const at::Tensor& tensor) {
  state_->verdict.attempt([&] { state_->declare_result(tensor); });
  at::Tensor given = state_->for_caller(tensor);
  state_->account_for(given, 1);
  if (!given.is_same(tensor)) state_->account_for(tensor, 0);
  return given;
}

void Tracer::refuse(std::string reason) { state_->verdict.refuse(std::move(reason)); }

bool Tracer::is_refused() const { return state_->verdict.is_refused(); }

bool Tracer::has_escapes() const { return !is_refused() && trace::has_escapes(state_->ledger, state_->declared); }

Trace Tracer::finish() && {
  State& state = *state_;
  state.arguments.clear();
  state.views_for_caller.clear();
  state.check_unseen_deeds();

  Trace trace;
  trace.boundary.guards.modes = state.likeness.modes;
  trace.boundary.grad_mode = state.grad_mode_after;
  state.verdict.attempt([&] {
    bind_inputs(state.ledger, state.declared, trace.boundary);
    bind_results(state.ledger, state.declared, trace.boundary);
    separate_buffers(state.ledger, trace.boundary);
    rebase_results(state.ledger.recording, trace.boundary);
    trace.recording = std::move(state.ledger.recording);
  });
  if (!is_refused() && state.generators) trace.unwatched = state.generators->latecomers();
  if (!trace.unwatched.empty()) state.verdict.refuse_for("draws from a generator that it may have seeded itself.");
  trace.refusal = state.verdict.reason();
  trace.likeness = std::move(state.likeness);
  return trace;
}

}  // namespace fusee::trace
