#include "api/function.h"

#include <c10/core/GradMode.h>

#include <cstdlib>
#include <iostream>

#include "api/capture.h"
#include "api/reporter.h"
#include "api/variants.h"
#include "graph/printer.h"
#include "runtime/arena.h"
#include "support/debug.h"
#include "trace/changes.h"

namespace fusee::api {
namespace {

using runtime::Outcome;

/// How many variants one call may start and find to be for other data.
constexpr size_t kMaxPaths = 8;

constexpr std::string_view kTooManyPaths =
    "its path depends on a value that it reads from a tensor, by a branch, int() or range(), and that path keeps "
    "changing. Keep the value in a tensor, and select with torch.where().";

constexpr std::string_view kReplayed =
    " Calls like this one repeat its operators under autograd, unfused and without its Python.";

bool is_disabled() {
  const char* setting = std::getenv("FUSEE_DISABLE");  // NOLINT(concurrency-mt-unsafe): fusee never sets a variable.
  return setting != nullptr && *setting != '\0' && std::string_view(setting) != "0";
}

void count(std::atomic<int64_t>& counter) { counter.fetch_add(1, std::memory_order_relaxed); }

/// The variants that fit a call, but not its data.
using Misses = c10::SmallVector<KeptTrace*, kMaxPaths>;

}  // namespace

struct Function::State {
  State(std::string given_name, Options given_options)
      : name(std::move(given_name)), options(given_options), reporter(name, options.strict) {}

  void answer(Invocation& call) {
    if (disabled || tracing::Tracer::is_active()) return run_eagerly(call);
    Misses misses;
    if (answer_from(compiled, call, misses) || answer_from(replayed, call, misses)) return;
    if (const EagerVariant* variant = find_eager_variant(call)) return decline(call, variant->reason);

    if (misses.size() >= kMaxPaths) {
      for (KeptTrace* variant : misses) variant->is_retired = true;
      return decline(call, kTooManyPaths);
    }
    if (compiled.is_full() || eager.is_full()) {
      return decline(call, c10::str("it has been traced ", kMaxVariants,
                                    " times, and this call fits none of the traces. FUSEE_DEBUG=trace says why."));
    }
    if (debugging("trace")) std::cerr << c10::str("fusee: tracing ", name, ": ", why_traced(call, misses), "\n");
    answer_by_trace(call);
  }

  template <typename Variant>
  bool answer_from(VariantList<Variant>& variants, Invocation& call, Misses& misses) {
    runtime::Tensors inputs;
    runtime::Words words;
    return variants.find([&](Variant& variant) {
      if (admit(call, *variant.signature, variant.boundary, inputs, words)) return false;
      if (answer_by(variant, call, inputs, words)) return true;
      misses.push_back(&variant);
      return false;
    });
  }

  /// False if the data leads down another path.
  template <typename Variant>
  bool answer_by(Variant& variant, Invocation& call, const runtime::Tensors& inputs, runtime::Words& words) {
    if (variant.is_retired.load(std::memory_order_relaxed)) {
      decline(call, kTooManyPaths);
      return true;
    }
    if (!variant.written.empty()) frozen.promises.note_writes(span_of(inputs), variant.written);
    runtime::Tensors outputs;
    const Outcome outcome = run(variant, call, inputs, words, outputs);
    if (outcome == Outcome::Missed) return false;
    outcome == Outcome::Done ? call.deliver(*variant.signature, outputs, words) : run_eagerly(call);
    return true;
  }

  /// If it is done, `outputs` and `words` are the results.
  Outcome run(CompiledVariant& variant, Invocation& call, const runtime::Tensors& inputs, runtime::Words& words,
              runtime::Tensors& outputs) {
    const Outcome outcome = variant.programs->run(call, {span_of(inputs), words, outputs, arena});
    if (outcome == Outcome::Unfit) reporter.report(call, variant.programs->refusal());
    if (outcome != Outcome::Done) return outcome;
    variant.boundary.leave(inputs, outputs, words);
    count(compiled_calls);
    return outcome;
  }

  Outcome run(const ReplayedVariant& variant, Invocation& call, const runtime::Tensors& inputs, runtime::Words& words,
              runtime::Tensors& outputs) {
    Outcome outcome = Outcome::Failed;
    call.run_long([&] { outcome = variant.replay->run(span_of(inputs), outputs); });
    if (outcome != Outcome::Done) return outcome;
    if (variant.boundary.grad_mode) c10::GradMode::set_enabled(*variant.boundary.grad_mode);
    words = variant.numbers;
    count(eager_calls);
    return outcome;
  }

  const EagerVariant* find_eager_variant(Invocation& call) {
    return eager.find([&](const EagerVariant& variant) {
      runtime::Tensors inputs;
      runtime::Words numbers;
      return call.bind(*variant.signature, inputs, numbers) && !variant.likeness.check(span_of(inputs));
    });
  }

  std::string why_traced(Invocation& call, const Misses& misses) const {
    if (!misses.empty()) return "the data leads down a new path";
    if (compiled.size() + replayed.size() == 0) {
      return traces == 0 ? "this is its first call" : "no trace so far was kept";
    }
    const KeptTrace& last = compiled.size() > 0 ? static_cast<const KeptTrace&>(compiled.recent()) : replayed.recent();
    runtime::Tensors inputs;
    runtime::Words words;
    const runtime::Mismatch mismatch = admit(call, *last.signature, last.boundary, inputs, words);
    return last.boundary.explain(mismatch, inputs, words);
  }

  void answer_by_trace(Invocation& call) {
    count(traces);
    Capture captured = capture(call, tracer_settings());
    for (const c10::Storage& storage : captured.trace.written) frozen.promises.note_write(storage);
    if (deserves_second_trace(captured.trace) || !captured.signature) return;
    if (captured.graph && captured.trace.refusal.empty()) {
      if (debugging("graph")) std::cerr << c10::str("fusee: the graph of ", name, "\n", graph::print(*captured.graph));
      try {
        return compiled.publish(compile(call, std::move(*captured.graph), captured));
      } catch (const std::exception& error) {
        captured.trace.refusal = c10::str("compiling it failed: ", error.what());
      }
    }
    const std::string reason = captured.trace.refusal;
    if (captured.replay && !options.strict && !replayed.is_full()) {
      replayed.publish(make_replayed_variant(std::move(captured)));
      return reporter.report(call, c10::str(reason, kReplayed));
    }
    eager.publish(make_eager_variant(std::move(captured)));
    reporter.report(call, reason);
  }

  tracing::Tracer::Settings tracer_settings() {
    const std::scoped_lock lock(mutex);
    return {generators, [this](const std::string& reason) { reporter.throw_if_strict(reason); }, &changes,
            options.dynamic};
  }

  /// Whether the fault may be gone by the next call, which then traces again.
  bool deserves_second_trace(const tracing::Trace& trace) {
    const std::scoped_lock lock(mutex);
    if (!std::exchange(last_trace_escaped, trace.has_escapes) && trace.has_escapes) return true;
    const std::vector<at::Generator>& unwatched = trace.unwatched;
    if (unwatched.empty() || generators.size() >= kMaxVariants) return false;
    generators.insert(generators.end(), unwatched.begin(), unwatched.end());
    return true;
  }

  /// Takes from `captured` only once nothing can fail.
  std::unique_ptr<CompiledVariant> compile(Invocation& call, graph::Graph graph, Capture& captured) {
    auto variant = std::make_unique<CompiledVariant>();
    if (options.freeze) {
      variant->written = driver::written_inputs(graph);
      variant->programs = std::make_unique<Programs>(name, std::move(graph),
                                                     driver::Freezer(frozen, captured.trace.state), options.verify);
    } else {
      call.run_long([&] {
        variant->programs = std::make_unique<Programs>(name, std::move(graph), captured.trace.free, options.verify);
      });
    }
    variant->signature = std::move(captured.signature);
    variant->boundary = std::move(captured.trace.boundary);
    return variant;
  }

  std::unique_ptr<ReplayedVariant> make_replayed_variant(Capture captured) const {
    auto variant = std::make_unique<ReplayedVariant>();
    if (options.freeze && captured.graph) variant->written = driver::written_inputs(*captured.graph);
    variant->signature = std::move(captured.signature);
    variant->boundary = std::move(captured.trace.boundary);
    variant->replay = std::move(captured.replay);
    variant->numbers = std::move(captured.trace.free);
    variant->boundary.give_numbers(variant->numbers);
    return variant;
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

  void run_eagerly(Invocation& call) {
    count(eager_calls);
    call.run_eagerly();
  }

  void decline(Invocation& call, std::string_view reason) {
    reporter.report(call, reason);
    run_eagerly(call);
  }

  const std::string name;
  const Options options;
  const bool disabled = is_disabled();
  Reporter reporter;
  tracing::Changes changes;
  driver::Frozen frozen;
  runtime::Arena arena;

  VariantList<CompiledVariant> compiled;
  VariantList<ReplayedVariant> replayed;
  VariantList<EagerVariant> eager;

  std::atomic<int64_t> traces = 0;
  std::atomic<int64_t> compiled_calls = 0;
  std::atomic<int64_t> eager_calls = 0;

  /// Guards what follows. It is never held while the entrance runs, which may have a lock of its own.
  std::mutex mutex;
  /// Those that traces have drawn from, for later ones to watch.
  std::vector<at::Generator> generators;
  bool last_trace_escaped = false;
};

Function::Function(std::string name, Options options) : state_(std::make_unique<State>(std::move(name), options)) {}

Function::~Function() = default;

void Function::operator()(Invocation& call) { state_->answer(call); }

Stats Function::stats() const {
  Stats stats;
  stats.traces = state_->traces;
  stats.compiled_calls = state_->compiled_calls;
  stats.eager_calls = state_->eager_calls;
  for (int index = 0; index < state_->compiled.size(); ++index) state_->compiled[index].programs->add_to(stats);
  return stats;
}

}  // namespace fusee::api
