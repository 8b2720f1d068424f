#include "api/function.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/env.h>

#include <iostream>
#include <thread>

#include "api/capture.h"
#include "api/history.h"
#include "api/mismatch.h"
#include "api/reporter.h"
#include "api/retries.h"
#include "api/turns.h"
#include "api/variants.h"
#include "api/why_traced.h"
#include "graph/printer.h"
#include "runtime/arena.h"
#include "runtime/journal.h"
#include "support/debug.h"
#include "support/embedder.h"
#include "trace/collectives.h"
#include "trace/symbolic/changes.h"

namespace fusee::api {
namespace {

using runtime::Outcome;

/// How many variants one call may start and find to be for other data.
constexpr size_t kMaxPaths = 8;

constexpr std::string_view kFailure =
    "an operator raises, an index is out of range or an integer divisor is zero. The error is then eager's own.";

bool is_disabled() {
  const std::string setting = c10::utils::get_env("FUSEE_DISABLE").value_or("");
  return !setting.empty() && setting != "0";
}

int64_t count(std::atomic<int64_t>& counter) { return counter.fetch_add(1, std::memory_order_relaxed) + 1; }

/// The variants that fit a call, but not its data.
using Misses = c10::SmallVector<CompiledVariant*, kMaxPaths>;

}  // namespace

struct Function::State {
  State(std::string given_name, Options given_options)
      : name(std::move(given_name)), options(given_options), reporter(name, options.strict) {}

  void answer(Invocation& call) {
    if (disabled) return run_eagerly(call, "FUSEE_DISABLE is set.");
    if (tracing::Tracer::is_active()) return run_eagerly(call, "it is called by a function that is being traced.");
    const runtime::Journal journal;
    for (bool is_patient = true; is_patient;) {
      const int seen = turns.count();
      Misses misses;
      if (answer_compiled(call, misses) || declines(call, misses)) return;
      if (const Turns::Turn turn = turns.take(seen)) return answer_by_trace(call, why_traced(call, misses));
      call.run_long([&] { is_patient = turns.wait(seen); });
    }
    run_eagerly(call, "another thread is slow to finish its trace, and may be waiting for this one.");
  }

  /// Whether a call that no variant has answered is not to be traced either. If so, this answers it.
  bool declines(Invocation& call, const Misses& misses) {
    if (const EagerVariant* variant = find_eager_variant(call)) {
      decline(call, variant->reason);
    } else if (misses.size() >= kMaxPaths) {
      for (CompiledVariant* variant : misses) variant->retire();
      decline(call, kTooManyPaths);
    } else if (compiled.is_full() || eager.is_full()) {
      decline(call, c10::str("it has been traced ", kMaxVariants,
                             " times, and this call fits none of the traces. fusee.explain says why."));
    } else {
      return false;
    }
    return true;
  }

  bool answer_compiled(Invocation& call, Misses& misses) {
    runtime::Tensors inputs;
    runtime::Words words;
    return compiled.find([&](CompiledVariant& variant) {
      if (admit(call, *variant.signature, variant.boundary, inputs, words)) return false;
      if (answer_by(variant, call, inputs, words)) return true;
      misses.push_back(&variant);
      return false;
    });
  }

  /// False if the data leads down another path.
  bool answer_by(CompiledVariant& variant, Invocation& call, const runtime::Tensors& inputs, runtime::Words& words) {
    if (const std::string_view reason = variant.retirement(); !reason.empty()) {
      decline(call, reason);
      return true;
    }
    runtime::Tensors outputs;
    const Outcome outcome = variant.run(call, inputs, words, outputs);
    if (outcome == Outcome::Missed) return false;
    if (outcome == Outcome::Done) {
      count(compiled_calls);
      call.deliver(*variant.signature, outputs, words);
    } else {
      outcome == Outcome::Unfit ? decline(call, variant.refusal()) : run_eagerly(call, kFailure);
    }
    return true;
  }

  const EagerVariant* find_eager_variant(Invocation& call) {
    return eager.find([&](const EagerVariant& variant) {
      runtime::Tensors inputs;
      runtime::Words numbers;
      return call.bind(*variant.signature, inputs, numbers) && !variant.likeness.check(span_of(inputs));
    });
  }

  std::string why_traced(Invocation& call, const Misses& misses) const {
    if (!misses.empty())
      return "the data leads down a new path" + locate_branches(misses.back()->all_programs().front()->graph());
    std::string difference = tell_closest_difference(call, compiled, eager);
    if (!difference.empty()) return difference;
    return traces == 0 ? "this is its first call" : "no trace so far was kept";
  }

  void answer_by_trace(Invocation& call, std::string reason) {
    if (debugging("trace")) std::cerr << c10::str("fusee: tracing ", name, ": ", reason, "\n");
    TraceRecord record{.number = count(traces), .location = call.location(), .reason = std::move(reason)};
    try {
      trace(call, record);
    } catch (...) {
      history.add(std::move(record));
      throw;
    }
    history.add(std::move(record));
  }

  void trace(Invocation& call, TraceRecord& record) {
    const int64_t activity_before = activity();
    Capture captured = capture(call, tracer_settings(activity_before));
    for (const c10::Storage& storage : captured.trace.written) frozen.promises.note_write(storage);
    if (retries.grant(captured) || !captured.signature) return;
    record.labels = call.label(*captured.signature);
    if (is_shared(activity_before)) discount_passing_owners(captured.trace.boundary, compiled);
    if (captured.joint && captured.trace.refusal.empty()) {
      if (debugging("graph"))
        std::cerr << c10::str("fusee: the graph of ", name, "\n", graph::print(captured.joint->graph));
      try {
        turns.begin_compiling();
        const CompiledVariant::Context context{name, options, frozen, arena};
        record.variant = compiled.publish(std::make_unique<CompiledVariant>(call, captured, context));
        return;
      } catch (const std::exception& error) {
        rethrow_if_interrupt(error);
        if (is_out_of_memory(error) && retries.spend()) return;
        captured.trace.refusal = c10::str("compiling it failed: ", error.what());
      }
    }
    record.refusal = captured.trace.refusal;
    eager.publish(make_eager_variant(std::move(captured)));
    reporter.report(call, record.refusal);
  }

  tracing::Tracer::Settings tracer_settings(int64_t activity_before) {
    return {.watched = retries.watched(),
            .on_early_refusal = [this](const std::string& reason) { reporter.throw_if_strict(reason); },
            .changes = &changes,
            .dynamic = options.dynamic,
            .has_other_calls = [this, activity_before] { return activity() != activity_before; }};
  }

  /// It changes when a call ends, and when an eager one begins.
  int64_t activity() const { return compiled_calls + eager_edges; }

  /// Whether other threads use the function too, as far as a thread with the turn can tell.
  bool is_shared(int64_t activity_before) {
    const std::thread::id previous = std::exchange(last_tracer, std::this_thread::get_id());
    return previous != last_tracer || activity() != activity_before;
  }

  /// A reason that comes up twice does not lie in the sizes, so the second variant is for all sizes.
  std::unique_ptr<EagerVariant> make_eager_variant(Capture captured) const {
    auto variant = std::make_unique<EagerVariant>();
    variant->signature = std::move(captured.signature);
    variant->likeness = std::move(captured.trace.likeness);
    variant->reason = std::move(captured.trace.refusal);
    for (int index = 0; index < eager.size(); ++index) {
      if (eager[index].reason != variant->reason) continue;
      for (runtime::TensorGuard& guard : variant->likeness.tensors) guard.has_shape = false;
    }
    return variant;
  }

  void run_eagerly(Invocation& call, std::string_view reason) {
    count(eager_calls);
    history.count_eager_call(reason);
    // A call from within the trace itself is no other thread's.
    const int64_t edge = tracing::Tracer::is_active() ? 0 : 1;
    eager_edges += edge;
    const auto end = c10::make_scope_exit([&] { eager_edges += edge; });
    tracing::run_with_journal([&] { call.run_eagerly(); });
  }

  void decline(Invocation& call, std::string_view reason) {
    reporter.report(call, reason);
    run_eagerly(call, reason);
  }

  const std::string name;
  const Options options;
  const bool disabled = is_disabled();
  Reporter reporter;
  History history;
  Turns turns;
  std::thread::id last_tracer;
  Retries retries;
  tracing::Changes changes;
  driver::Frozen frozen;
  std::shared_ptr<runtime::Arena> arena = std::make_shared<runtime::Arena>();

  VariantList<CompiledVariant> compiled;
  VariantList<EagerVariant> eager;

  std::atomic<int64_t> traces = 0;
  std::atomic<int64_t> compiled_calls = 0;
  std::atomic<int64_t> eager_calls = 0;
  std::atomic<int64_t> eager_edges = 0;
};

Function::Function(std::string name, Options options) : state_(std::make_unique<State>(std::move(name), options)) {}

Function::~Function() = default;

void Function::operator()(Invocation& call) { state_->answer(call); }

Stats Function::stats() const {
  Stats stats;
  stats.traces = state_->traces;
  stats.compiled_calls = state_->compiled_calls;
  stats.eager_calls = state_->eager_calls;
  for (int index = 0; index < state_->compiled.size(); ++index) state_->compiled[index].add_to(stats);
  return stats;
}

const std::string& Function::name() const { return state_->name; }

const Options& Function::options() const { return state_->options; }

const History& Function::history() const { return state_->history; }

std::vector<const CompiledVariant*> Function::variants() const {
  std::vector<const CompiledVariant*> variants(state_->compiled.size());
  for (int index = 0; index < std::ssize(variants); ++index) variants[index] = &state_->compiled[index];
  return variants;
}

std::vector<std::string> Function::refusals() const {
  std::vector<std::string> reasons(state_->eager.size());
  for (int index = 0; index < std::ssize(reasons); ++index) reasons[index] = state_->eager[index].reason;
  return reasons;
}

}  // namespace fusee::api
