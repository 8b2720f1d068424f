#include "trace/tracer.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "support/embedder.h"
#include "trace/boundary/bind_inputs.h"
#include "trace/boundary/bind_parameters.h"
#include "trace/boundary/bind_results.h"
#include "trace/boundary/bind_standings.h"
#include "trace/boundary/declare_inputs.h"
#include "trace/boundary/declare_results.h"
#include "trace/boundary/escapes.h"
#include "trace/boundary/overlaps.h"
#include "trace/boundary/separate.h"
#include "trace/gradients/backward_watch.h"
#include "trace/gradients/rehearsal.h"
#include "trace/gradients/settle_history.h"
#include "trace/limits.h"
#include "trace/recorder.h"
#include "trace/recycler.h"
#include "trace/symbolic/gate.h"
#include "trace/trace.h"

namespace fusee::tracing {

namespace {

thread_local Verdict* current_verdict = nullptr;

}  // namespace

struct Tracer::State {
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { settle_history(ledger, history, declared, differentiated_twice); }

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

  void record(c10::function_ref<void()> function) {
    const auto leave =
        c10::make_scope_exit([outer = std::exchange(current_verdict, &verdict)] { current_verdict = outer; });
    generators.emplace(settings.watched.generators, [this] { return has_company(); });
    const auto stop_watching = c10::make_scope_exit([&] { generators->stop(); });
    Recycler recycler;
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

  bool has_company() const {
    return settings.has_other_calls() || (other_threads_have_run && other_threads_have_run());
  }

  /// For a deed that is seen only by its effect, which another thread could have had too.
  void suspect(std::string_view deed) { has_company() ? verdict.refuse_for_now(deed) : verdict.refuse_for(deed); }

  /// Other threads may be training the same parameters.
  void declare_new_gradients() {
    if (!ledger.ran_backward && declared.ignores_gradients && has_company()) ledger.standings.ignore_gradients();
    for (const at::Tensor& gradient : find_new_gradients(ledger, declared)) results.add_hidden(gradient, /*owners=*/1);
  }

  void end_run() {
    verdict.locate = nullptr;
    ledger.proxies->make_concrete();
    declared.has_graph = history.has_grown();
    stand_ins.hand_back();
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

  /// The hooks would miss the tensors that later calls save, and a checkpoint would count others in its second run.
  void refuse_if_observed() {
    if (!likeness.modes.is_observed || !history.has_grown()) return;
    verdict.refuse_for(
        "is called under a checkpoint, hooks on saved tensors or anomaly detection, which must see all that it saves. "
        "Compile the function that sets those up.");
  }

  void check_unseen_deeds() {
    if (!is_rehearsed && !rehearsal.rebased_inputs().empty()) {
      verdict.refuse_for("writes a value that needs a gradient into a tensor from outside. Write to a clone.");
    }
    refuse_if_observed();
    if (ledger.proxies->was_used_by_another_thread()) {
      suspect("uses a traced tensor on another thread. Move that work out of the function.");
    }
    if (generators && (generators->saw_jump() || generators->saw_private_generator())) {
      suspect("makes, seeds or restores a random generator. Do that outside the function.");
    }
    if (!ledger.ran_backward && settings.has_other_calls() &&
        std::ranges::any_of(ledger.standings.all(), &Standing::has_changed)) {
      verdict.refuse_for_now(
          "seems to set a .grad or a requires_grad, while other threads call it too. Call it once before they start.");
    }
  }

  /// Whether the backward pass runs more than PyTorch's own derivatives, which draw no random numbers.
  bool has_custom_backward(std::span<const at::Tensor> roots) const {
    History unsearched = history;
    const auto is_custom = [&](const at::Tensor& root) { return root.defined() && !unsearched.fault_in(root).empty(); };
    return ledger.has_wrappers || !tape.flaw().empty() || std::ranges::any_of(roots, is_custom) ||
           std::ranges::any_of(rehearsal.rebased_inputs(), is_custom);
  }

  void bind_gradients(std::span<const Outsider* const> bound, Trace& trace) {
    if (ledger.has_wrappers) tape.spoil("uses a wrapper tensor");
    Tape written = tape.finish(bound);
    if (!trace.boundary.gradient_writes.empty()) tape.spoil("assigns a .grad");
    if (tape.flaw().empty()) trace.tape = std::move(written);
    if (is_rehearsed) {
      trace.backward = rehearsal.bind(declared, bound, trace.tape.has_value());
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
    results.declare_hidden();
    const std::vector<const Outsider*> bound = bind_inputs(ledger, declared, trace.boundary);
    trace.state = inputs.find_state(bound, trace.boundary);
    bind_standings(ledger, declared, bound, trace.boundary);
    if (declared.needs_gradient) bind_gradients(bound, trace);
    bind_results(ledger, declared, trace.boundary);
    separate_buffers(ledger, trace.boundary);
    rebase_results(ledger.recording, trace.boundary);
    copies.guard_those_that_show(declared);
    guard_writes(ledger);
    trace.free = bind_parameters(ledger, parameters, declared, bound, trace.boundary);
    if (!trace.free.empty()) ledger.recording.scope = ledger.symbols->close();
    trace.recording = std::move(ledger.recording);
  }

  Settings settings;
  std::function<bool()> other_threads_have_run;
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
  InputDeclarer inputs{ledger, parameters, stand_ins, tape, declared, verdict};
  ResultDeclarer results{ledger, literals, rehearsal, stand_ins, tape, declared, verdict};
  runtime::Guards likeness;
  std::optional<bool> grad_mode_after;
};

Tracer::Tracer() : Tracer(Settings()) {}

Tracer::Tracer(Settings settings) : state_(std::make_unique<State>(std::move(settings))) {}

Tracer::~Tracer() = default;

bool Tracer::is_active() { return Hook::is_active(); }

bool Tracer::is_recording() { return Hook::is_listening(); }

void Tracer::refuse_current(std::string reason) {
  if (current_verdict != nullptr) current_verdict->refuse(std::move(reason));
}

at::Tensor Tracer::argument(const at::Tensor& tensor, const Origin& origin, bool keep_identity) {
  return state_->inputs.argument(tensor, origin, keep_identity);
}

bool Tracer::has_changed(const at::Tensor& tensor, const Origin& origin) {
  return state_->inputs.has_changed(tensor, origin);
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
  state.verdict.attempt([&] { state.declare_new_gradients(); });
}

void Tracer::notice(const at::Tensor& tensor) {
  if (state_->ledger.proxies->alias_of(tensor) == nullptr) state_->ledger.standings.note(tensor, /*is_late=*/false);
}

void Tracer::foresee(std::span<const at::Tensor> results) {
  state_->verdict.attempt([&] {
    for (const at::Tensor& result : results) state_->results.open(result);
  });
}

bool Tracer::needs_gradient(std::span<const at::Tensor> results) const {
  const Rehearsal& rehearsal = state_->rehearsal;
  const auto is_differentiable = [&](const at::Tensor& result) { return rehearsal.is_differentiable(result); };
  return !is_refused() && (std::ranges::any_of(results, is_differentiable) || !rehearsal.rebased_inputs().empty());
}

std::exception_ptr Tracer::differentiate(std::span<const at::Tensor> results) {
  State& state = *state_;
  state.refuse_if_observed();
  if (is_refused() || !state.parameters.allows_floats()) return {};
  state.tape.close();
  state.is_rehearsed = state.declared.needs_gradient = true;
  // That winds the generators back, which the threads that share them should be spared.
  std::optional<GeneratorWatch::Rehearsal> draws;
  if (state.has_custom_backward(results)) draws.emplace(*state.generators);
  try {
    state.verdict.attempt([&] {
      for (const at::Tensor& hidden : state.rehearsal.run(results, /*allows_hooks=*/!state.declared.state_is_hidden)) {
        state.results.add_hidden(hidden, /*owners=*/0);
      }
    });
    return {};
  } catch (const std::exception& error) {
    if (is_out_of_memory(error)) state.verdict.refuse_for_now(kOutOfMemory);
    const auto* plain = dynamic_cast<const c10::Error*>(&error);
    state.verdict.abandon_for(c10::str("has a backward pass that cannot be recorded apart from the call's own: ",
                                       plain != nullptr ? plain->msg() : error.what()));
    return std::current_exception();
  }
}

void Tracer::ignore_gradients() { state_->declared.ignores_gradients = true; }

void Tracer::state(const at::Tensor& tensor) { state_->inputs.state(tensor); }

void Tracer::count_as_state(const at::Tensor& argument) { state_->inputs.count_as_state(argument); }

void Tracer::count_as_saved(const at::Tensor& tensor) {
  state_->declared.saved_by_entrance.insert(tensor.unsafeGetTensorImpl());
}

void Tracer::hide_state() { state_->declared.state_is_hidden = true; }

at::Tensor Tracer::result(const at::Tensor& tensor) { return state_->results.result(tensor); }

void Tracer::result(const sym::Number& number) {
  // The copy is guarded to fit in 64 bits. Once the program has run, it would be too late to find that it does not.
  state_->declared.numbers.push_back(*symbols()->scope().apply(sym::Function::Copy, {number}));
}

void Tracer::refuse(std::string reason) { state_->verdict.refuse(std::move(reason)); }

void Tracer::refuse_for_now(std::string_view deed) { state_->verdict.refuse_for_now(deed); }

bool Tracer::is_refused() const { return state_->verdict.is_refused(); }

bool Tracer::has_effects() const { return is_refused() || state_->ledger.has_effects_since({}); }

bool Tracer::has_escapes() const { return !is_refused() && tracing::has_escapes(state_->ledger, state_->declared); }

bool Tracer::has_other_calls() const { return state_->settings.has_other_calls(); }

void Tracer::watch_other_threads(std::function<bool()> have_run) {
  state_->other_threads_have_run = std::move(have_run);
}

Trace Tracer::finish() && {
  State& state = *state_;
  // Its references must not be counted.
  state.stand_ins = StandIns(state.ledger);
  state.results.forget_callers();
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
                                 ? "sets the .grad of closed-over tensors that keep changing. Pass them in, or in C++ "
                                   "give them to fusee::watch."
                                 : "draws from a generator that it may have seeded itself.");
  }
  for (const Outsider& outsider : state.ledger.outsiders) {
    if (state.ledger.usages[outsider.buffer].written) trace.written.push_back(outsider.storage);
  }
  trace.refusal = state.verdict.reason();
  trace.refusal_may_pass = state.verdict.may_pass();
  trace.likeness = std::move(state.likeness);
  trace.likeness.tensors = std::move(state.inputs.guards);
  return trace;
}

}  // namespace fusee::tracing
