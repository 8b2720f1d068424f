#include "trace/tracer.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <unordered_set>

#include "trace/backward_watch.h"
#include "trace/bind_inputs.h"
#include "trace/bind_parameters.h"
#include "trace/bind_results.h"
#include "trace/bind_standings.h"
#include "trace/escapes.h"
#include "trace/gate.h"
#include "trace/limits.h"
#include "trace/overlaps.h"
#include "trace/recorder.h"
#include "trace/rehearsal.h"
#include "trace/separate.h"
#include "trace/settle_history.h"
#include "trace/stand_ins.h"
#include "trace/trace.h"

namespace fusee::tracing {

using Role = Declarations::Input::Role;

struct Tracer::State {
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { settle_history(ledger, history, differentiated_twice); }

  explicit State(Settings given) : settings(std::move(given)) {
    likeness.modes = runtime::Modes::current();
    can_hook = verdict.attempt([&] {
      require_plain(likeness.modes);
      Hook::claim_keys();
    });
    for (const runtime::WeakTensor& weak : settings.watched.tensors) {
      if (const at::Tensor tensor(weak.lock()); tensor.defined()) ledger.standings.note(tensor, /*is_late=*/false);
    }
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

  /// A tensor in autograd's graph is best left as it is. But only a proxy has symbolic sizes, and where the state is
  /// hidden, only a proxy tells an argument from a closed-over tensor.
  bool wants_proxy(const at::Tensor& tensor, const Origin& origin) {
    if (!StandIns::can_stand_for(tensor)) return false;
    return !tensor.requires_grad() || (declared.state_is_hidden && runtime::has_history(tensor)) ||
           std::ranges::count(parameters.varying_sizes(runtime::Geometry::of(tensor), origin), true) > 0;
  }

  at::Tensor declare_proxied(const at::Tensor& tensor, const Origin& origin) {
    const auto input = static_cast<int>(declared.inputs.size());
    at::Tensor stand_in =
        stand_ins.make(tensor, [&] { return parameters.add_tensor(runtime::Geometry::of(tensor), origin, input); });
    const int outsider = ledger.outsider_of(stand_in);
    tape.add_stand_in(stand_in, outsider);
    declared.inputs.push_back({Role::ProxiedArgument, outsider});
    likeness.tensors.push_back(ledger.outsiders[outsider].guard);
    return stand_in;
  }

  void record(c10::function_ref<void()> function) {
    generators.emplace(settings.watched.generators);
    const auto stop_watching = c10::make_scope_exit([&] { generators->stop(); });
    Recorder recorder(ledger, parameters, copies, literals, *generators, tape, verdict);
    Gate gate(ledger, copies, verdict);
    std::optional<Hook> hook;
    // Even with nothing to record, the symbolic numbers must be kept from the kernels.
    if (can_hook && (parameters.allows_floats() || !verdict.is_abandoned())) {
      hook.emplace(recorder, parameters.allows_floats() ? &gate : nullptr);
    }
    BackwardWatch backward_watch(ledger, history, verdict);
    const Proxies::Alert alert(*ledger.proxies, &recorder);
    function();
    backward_watch.check_captures();
  }

  void end_run() {
    verdict.locate = nullptr;
    ledger.proxies->make_concrete();
    stand_ins.hand_back();
  }

  void add_hidden_results(std::vector<at::Tensor> tensors, size_t owners) {
    for (at::Tensor& tensor : tensors) account_for(hidden_results.emplace_back(std::move(tensor)), owners + 1);
  }

  /// Only a change of the grad mode is replayed: Dynamo's graphs end with those.
  void check_modes_after_run() {
    runtime::Modes modes = runtime::Modes::current();
    if (modes.grad != likeness.modes.grad) grad_mode_after = std::exchange(modes.grad, likeness.modes.grad);
    if (grad_mode_after) modes.is_observed = likeness.modes.is_observed;
    if (modes != likeness.modes) {
      verdict.refuse_for(c10::str("changes ", difference(modes, likeness.modes), ". Do that outside the function."));
    }
  }

  void declare_result(const at::Tensor& tensor) {
    const AliasId alias = ledger.use(tensor);
    literals.settle(tensor, alias);
    const int outsider = ledger.outsider_of(tensor);
    const bool is_differentiable = rehearsal.is_differentiable(tensor);
    declared.needs_gradient = declared.needs_gradient || is_differentiable;
    if (outsider < 0 && gradient_of(tensor).defined()) {
      throw Untraceable("returns a tensor of its own making that has a .grad. Return that .grad beside it.");
    }
    tape.add_result(tensor, alias);
    const bool has_history = is_differentiable && runtime::has_history(tensor);
    const bool has_own_base =
        has_history && tensor.is_view() && rehearsal.is_differentiable(at::Tensor(tensor._base()));
    declared.results.push_back({.tensor = runtime::WeakTensor(tensor.getIntrusivePtr()),
                                .alias = alias,
                                .outsider = outsider,
                                .counter = tensor.unsafeGetTensorImpl()->version_counter(),
                                .keys = tensor.key_set(),
                                .is_view = tensor.is_view(),
                                .requires_grad = tensor.requires_grad(),
                                .has_history = has_history,
                                .base = has_own_base ? tensor._base().unsafeGetTensorImpl() : nullptr});
  }

  /// `count` is how many references the entrance holds.
  void account_for(const at::Tensor& result, size_t count) {
    const auto [entry, is_new] = declared.result_references.emplace(result.unsafeGetTensorImpl(), 0);
    entry->second += count;
    if (is_new && result.is_view()) declared.result_references[result._base().unsafeGetTensorImpl()] += count;
  }

  /// The hooks would miss the tensors that later calls save, and a checkpoint would count others in its second run.
  void refuse_if_observed() {
    if (!likeness.modes.is_observed || !history.has_grown()) return;
    verdict.refuse_for(
        "is called under a checkpoint, hooks on saved tensors or anomaly detection, which must see all that it saves. "
        "Compile the function that sets those up.");
  }

  void check_unseen_deeds() {
    // A custom Function writes with the grad mode off, and adds its node afterwards.
    for (const Outsider& outsider : ledger.outsiders) {
      const at::Tensor tensor(outsider.tensor.lock());
      if (tensor.defined() && history.was_extended(tensor)) verdict.refuse_for(kGivesHistory);
    }
    refuse_if_observed();
    if (ledger.proxies->was_used_by_another_thread()) {
      verdict.refuse_for("uses a traced tensor on another thread. Move that work out of the function.");
    }
    if (generators && (generators->saw_jump() || generators->saw_private_generator())) {
      verdict.refuse_for("makes, seeds or restores a random generator. Do that outside the function.");
    }
  }

  std::vector<int> find_state(std::span<const Outsider* const> inputs, size_t held) const {
    std::vector<int> positions;
    for (size_t i = 0; i < declared.inputs.size() + held; ++i) {
      if (i >= declared.inputs.size() || declared.inputs[i].role == Role::State ||
          state_arguments.contains(inputs[i]->tensor._unsafe_get_target())) {
        positions.push_back(static_cast<int>(i));
      }
    }
    return positions;
  }

  void bind_gradients(std::span<const Outsider* const> inputs, Trace& trace) {
    Tape written = tape.finish(inputs);
    if (!trace.boundary.gradient_writes.empty()) tape.spoil("assigns a .grad");
    if (tape.flaw().empty()) trace.tape = std::move(written);
    if (is_rehearsed) {
      trace.backward = rehearsal.bind(declared, inputs, trace.tape.has_value());
      if (!trace.tape) trace.differentiated_twice = differentiated_twice = std::make_shared<std::atomic<bool>>();
    } else if (!trace.tape) {
      verdict.refuse_for(
          c10::str("has a result that needs a gradient, and its operators alone would not give the same "
                   "one, as it ",
                   tape.flaw(), "."));
    }
  }

  /// Fills in the recording, the boundary and the examples.
  void conclude(Trace& trace) {
    for (const at::Tensor& tensor : hidden_results) declare_result(tensor);
    const std::vector<const Outsider*> inputs = bind_inputs(ledger, declared, trace.boundary);
    trace.state = find_state(inputs, trace.boundary.held.size());
    bind_standings(ledger, declared, inputs, trace.boundary);
    if (declared.needs_gradient) bind_gradients(inputs, trace);
    bind_results(ledger, declared, trace.boundary);
    separate_buffers(ledger, trace.boundary);
    rebase_results(ledger.recording, trace.boundary);
    copies.guard_those_that_show(declared);
    guard_writes(ledger);
    trace.free = bind_parameters(ledger, parameters, declared, trace.boundary);
    if (!trace.free.empty()) ledger.recording.scope = ledger.symbols->close();
    trace.recording = std::move(ledger.recording);
  }

  Settings settings;
  Verdict verdict;
  bool can_hook = false;
  Ledger ledger;
  Parameters parameters{ledger.scope(), settings};
  Copies copies{ledger};
  Literals literals{ledger};
  StandIns stand_ins{ledger};
  History history;
  Rehearsal rehearsal{ledger, history};
  bool is_rehearsed = false;
  std::shared_ptr<std::atomic<bool>> differentiated_twice;
  TapeWriter tape{ledger, history};
  std::optional<GeneratorWatch> generators;
  Declarations declared;
  /// Those that follow the entrance's.
  std::vector<at::Tensor> hidden_results;
  std::unordered_set<const c10::TensorImpl*> state_arguments;
  runtime::Guards likeness;
  std::optional<bool> grad_mode_after;
};

Tracer::Tracer() : Tracer(Settings()) {}

Tracer::Tracer(Settings settings) : state_(std::make_unique<State>(std::move(settings))) {}

Tracer::~Tracer() = default;

bool Tracer::is_active() { return Hook::is_active(); }

bool Tracer::is_recording() { return Hook::is_listening(); }

at::Tensor Tracer::argument(const at::Tensor& tensor, const Origin& origin, bool keep_identity) {
  const Proxies::Alert quiet(*state_->ledger.proxies, nullptr);
  const Hook::Pause pause;
  const bool is_traceable = state_->verdict.attempt([&] { require_plain(tensor); });
  const bool is_own = state_->ledger.proxies->alias_of(tensor) != nullptr;
  if (!is_own) state_->ledger.standings.note(tensor, /*is_late=*/false);
  if (is_traceable && !is_own && !keep_identity && state_->wants_proxy(tensor, origin)) {
    return state_->declare_proxied(tensor, origin);
  }
  state_->declare_bare(tensor, Role::BareArgument);
  return tensor;
}

bool Tracer::has_changed(const at::Tensor& tensor, const Origin& origin) {
  if (!is_plain(tensor) || state_->ledger.proxies->alias_of(tensor) != nullptr) return false;
  return std::ranges::count(state_->parameters.varying_sizes(runtime::Geometry::of(tensor), origin), true) > 0;
}

sym::Number Tracer::number(const sym::Number& value, const Origin& origin) {
  return state_->can_hook ? state_->parameters.add_number(value, origin) : value;
}

const std::shared_ptr<Symbols>& Tracer::symbols() const { return state_->ledger.symbols; }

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
  state.verdict.attempt([&] { state.add_hidden_results(find_new_gradients(state.ledger, state.declared), /*owners=*/1); });
}

void Tracer::notice(const at::Tensor& tensor) {
  if (state_->ledger.proxies->alias_of(tensor) == nullptr) state_->ledger.standings.note(tensor, /*is_late=*/false);
}

bool Tracer::needs_gradient(std::span<const at::Tensor> results) const {
  return !is_refused() && std::ranges::any_of(results, [&](const at::Tensor& result) {
    return state_->rehearsal.is_differentiable(result);
  });
}

std::exception_ptr Tracer::differentiate(std::span<const at::Tensor> results) {
  State& state = *state_;
  state.refuse_if_observed();
  if (is_refused() || !state.parameters.allows_floats()) return {};
  state.tape.close();
  state.is_rehearsed = true;
  const GeneratorWatch::Rehearsal draws(*state.generators);
  try {
    state.verdict.attempt(
        [&] { state.add_hidden_results(state.rehearsal.run(results, !state.declared.state_is_hidden), /*owners=*/0); });
    return {};
  } catch (const std::exception& error) {
    const auto* plain = dynamic_cast<const c10::Error*>(&error);
    state.verdict.abandon_for(c10::str("has a backward pass that cannot be recorded apart from the call's own: ",
                                       plain != nullptr ? plain->msg() : error.what()));
    return std::current_exception();
  }
}

void Tracer::ignore_gradients() { state_->declared.ignores_gradients = true; }

void Tracer::state(const at::Tensor& tensor) { state_->declare_bare(tensor, Role::State); }

void Tracer::count_as_state(const at::Tensor& argument) {
  state_->state_arguments.insert(argument.unsafeGetTensorImpl());
}

void Tracer::hide_state() { state_->declared.state_is_hidden = true; }

at::Tensor Tracer::result(const at::Tensor& tensor) {
  state_->verdict.attempt([&] { state_->declare_result(tensor); });
  at::Tensor given = state_->stand_ins.for_caller(tensor);
  state_->account_for(given, 1);
  if (!given.is_same(tensor)) state_->account_for(tensor, 0);
  return given;
}

void Tracer::result(const sym::Number& number) {
  // The copy is guarded to fit in 64 bits. Once the program has run, it would be too late to find that it does not.
  state_->declared.numbers.push_back(*symbols()->scope().apply(sym::Function::Copy, {number}));
}

void Tracer::refuse(std::string reason) { state_->verdict.refuse(std::move(reason)); }

bool Tracer::is_refused() const { return state_->verdict.is_refused(); }

bool Tracer::has_effects() const { return is_refused() || state_->ledger.has_effects_since({}); }

bool Tracer::has_escapes() const { return !is_refused() && tracing::has_escapes(state_->ledger, state_->declared); }

Trace Tracer::finish() && {
  State& state = *state_;
  // Its references must not be counted.
  state.stand_ins = StandIns(state.ledger);
  state.check_unseen_deeds();
  if (state.declared.state_is_hidden) state.declared.graph_references = count_graph_references(state.ledger);

  Trace trace;
  trace.has_escapes = has_escapes();
  if (trace.has_escapes) {
    state.verdict.refuse_for(
        "stores a traced tensor where later calls would not. Return it, or write it with copy_().");
  }
  trace.boundary.guards.modes = state.likeness.modes;
  trace.boundary.grad_mode = state.grad_mode_after;
  state.verdict.attempt([&] { state.conclude(trace); });
  if (!is_refused() && state.generators)
    trace.unwatched = {state.generators->latecomers(), find_unnoticed(state.ledger)};
  if (!trace.unwatched.empty()) {
    state.verdict.refuse_for(trace.unwatched.generators.empty()
                                 ? "sets the .grad of closed-over tensors that keep changing. Pass them in."
                                 : "draws from a generator that it may have seeded itself.");
  }
  for (const Outsider& outsider : state.ledger.outsiders) {
    if (state.ledger.usages[outsider.buffer].written) trace.written.push_back(outsider.storage);
  }
  trace.refusal = state.verdict.reason();
  trace.likeness = std::move(state.likeness);
  return trace;
}

}  // namespace fusee::tracing
