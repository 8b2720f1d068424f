#include "binding/traced_call.h"

#include <c10/core/GradMode.h>

#include "binding/watched_run.h"
#include "binding/with.h"
#include "state/hazards.h"
#include "state/tensors.h"
#include "support/embedder.h"
#include "symbolic/language.h"
#include "symbolic/rejection.h"

namespace fusee::binding {
namespace {

using state::RecordId;

constexpr const char* kRejectionNote =
    "fusee: this may be because the function was traced with symbols in the place of numbers and sizes. Later calls "
    "are traced with plain ones. To have that from the first call, use int() or float() on the value.";

/// Ctrl-C, a timeout, a failed read or a lack of memory. No symbol is the cause of those.
bool comes_from_outside(const py::error_already_set& error) {
  return !error.matches(PyExc_Exception) || error.matches(PyExc_OSError) || is_out_of_memory(error);
}

class TracedCall {
 public:
  TracedCall(Callee& callee, const Arguments& arguments, tracing::Tracer& tracer)
      : callee_(callee),
        arguments_(arguments),
        tracer_(tracer),
        keeper_(callee.kept),
        language_(*tracer.symbols(), {callee.is_dynamo_graph, callee.rejects_symbols}),
        snapshot_(!callee.is_dynamo_graph) {
    dynamo_.renew();
    tracer.watch_other_threads([others = company_.bystanders()] { return others.have_run(); });
  }

  std::unique_ptr<Signature> answer(py::object& result) {
    take_snapshot();
    check_hazards();
    StandIns stand_ins(snapshot_, tracer_, callee_.variation ? &*callee_.variation : nullptr, company_);
    try {
      WatchedRun run(callee_, tracer_, snapshot_, stand_ins, dynamo_, company_);
      result = run.call(arguments_);
      std::unique_ptr<Signature> signature = sign(stand_ins, result);
      return run.wrote_in_rehearsal() && callee_.forgive() ? nullptr : std::move(signature);
    } catch (py::error_already_set& error) {
      if (result || !prepare_second_try(stand_ins, error)) throw;
    }
    language_.end();
    result = arguments_.pass_to(callee_.source);
    shun_symbols();
    return nullptr;
  }

 private:
  std::unique_ptr<Signature> sign(StandIns& stand_ins, py::object& result) {
    stand_ins.hand_back_attributes();
    check_hazards();
    const std::vector<state::Change> changes = state::find_changes(snapshot_);
    if (company_.has_intruded_on(snapshot_) && !callee_.example) {
      stand_ins.withdraw();
      stand_ins.sweep(changes, result);
      return nullptr;
    }
    if (PyObject* shared = find_shared(changes)) tracer_.refuse_for_now(shares_state(state::class_name(shared)));

    auto signature = std::make_unique<Signature>(state::Pattern(snapshot_, stand_ins.varying(), keeper_));
    signature->overrides = overrides_;
    signature->positional = arguments_.positional;
    signature->keywords = keeper_.keep(arguments_.keywords);
    declare_inputs(stand_ins, *signature);
    try {
      result = repeat({snapshot_, stand_ins, changes, result}, *signature);
      stand_ins.withdraw();
      signature->fits_what_it_left = !has_left(*signature);
    } catch (const Unrepeatable& reason) {
      stand_ins.withdraw();
      stand_ins.sweep(changes, result);
      if (!tracer_.is_refused() && has_left(*signature) && callee_.forgive()) return nullptr;
      tracer_.refuse(reason.what());
    }
    return signature;
  }

  /// Cleans up after the function has raised. Symbols may be the cause, in ways that no message shows, and they change
  /// the messages of other errors. So tells whether it can run again without them, as if for the first time.
  bool prepare_second_try(StandIns& stand_ins, const py::error_already_set& error) {
    const bool is_rejection = symbolic::is_rejection(error);
    const bool is_suspect = is_rejection || (language_.has_symbols() && !comes_from_outside(error));
    stand_ins.hand_back_attributes();
    const std::vector<state::Change> changes = state::find_changes(snapshot_);
    const auto is_lasting = [&](const state::Change& change) {
      return change.in_items && snapshot_.records()[change.record].is_oversized();
    };
    const bool tries_again = is_suspect && !tracer_.has_effects() && !state::hazard_in(snapshot_) &&
                             std::ranges::none_of(changes, is_lasting) && !find_shared(changes) &&
                             !company_.has_intruded_on(snapshot_);
    if (tries_again) {
      for (const state::Change& change : changes) state::undo(snapshot_, change);
      c10::GradMode::set_enabled(grad_mode_);
    } else if (is_rejection) {
      error.value().attr("add_note")(kRejectionNote);
      shun_symbols();
    }
    stand_ins.withdraw();
    py::object no_result;
    if (!tries_again) stand_ins.sweep(changes, no_result);
    return tries_again;
  }

  /// An object among `changes` that another thread may have written, or null.
  PyObject* find_shared(std::span<const state::Change> changes) const {
    const auto is_unexplained = [&](const state::Slot& slot) {
      return slot.name && !snapshot_.names()->may_be_stored(state::text_of(slot.name));
    };
    for (const state::Change& change : changes) {
      const state::Record& record = snapshot_.records()[change.record];
      if (record.is_argument()) continue;
      if (tracer_.has_other_calls() ||
          (std::ranges::any_of(change.slots, is_unexplained) && company_.bystanders().have_run())) {
        return record.object.ptr();
      }
    }
    return nullptr;
  }

  void shun_symbols() {
    callee_.rejects_symbols = true;
    callee_.variation.emplace();
  }

  void take_snapshot() {
    if (!callee_.is_dynamo_graph) snapshot_.add_function(callee_.source.ptr());
    const state::Objects objects = arguments_.with_modes();
    for (PyObject* object : objects) snapshot_.add_argument(object);
    for (const int position : callee_.state_arguments) {
      if (position < arguments_.positional && state::is_tensor(objects[position]))
        tracer_.count_as_state(THPVariable_Unpack(objects[position]));
    }
  }

  void check_hazards() {
    if (const auto hazard = state::hazard_in(snapshot_)) tracer_.refuse(*hazard);
  }

  void declare_inputs(const StandIns& stand_ins, Signature& signature) {
    std::vector<bool> is_declared(snapshot_.records().size());
    for (const RecordId id : stand_ins.declared()) {
      add_input(id, signature);
      is_declared[id] = true;
    }
    for (RecordId id = 0; id < std::ssize(snapshot_.records()); ++id) {
      PyObject* object = snapshot_.records()[id].object.ptr();
      if (is_declared[id] || !state::is_tensor(object)) continue;
      tracer_.state(THPVariable_Unpack(object));
      add_input(id, signature);
    }
  }

  void add_input(RecordId id, Signature& signature) const {
    signature.inputs.push_back(signature.pattern.node_of(id));
    if (callee_.example) callee_.example->inputs.append(snapshot_.records()[id].object);
  }

  /// Writes the recipe, and follows it at once, which takes the proxies and the symbols out of the result and the
  /// state.
  py::object repeat(const Recipe::Trace& trace, Signature& signature) {
    Recipe::Made made;
    const Recipe& recipe = signature.recipe.emplace(trace, keeper_, made);
    runtime::Words examples;
    for (const sym::Number& number : made.numbers) {
      tracer_.result(number);
      examples.push_back(tracer_.symbols()->scope().example(number.word()));
    }
    for (at::Tensor& tensor : made.tensors) {
      tensor = tracer_.result(tensor);
      if (callee_.example) callee_.example->made.append(state::checked(THPVariable_Wrap(tensor)));
    }

    Held found;
    for (const RecordId id : recipe.found()) {
      const py::object& object = found.emplace_back(snapshot_.records()[id].object);
      const state::NodeId node = signature.pattern.node_of(id);
      signature.found.push_back({node, node == state::kLeaf ? keeper_.keep(object) : nullptr});
    }
    return recipe.follow(found, made.tensors, examples, made.objects);
  }

  /// Whether the call has left a state unlike the one it found, as one that installs hooks on first use does.
  bool has_left(const Signature& signature) const {
    state::Match match;
    runtime::Words numbers;
    return !signature.pattern.match(arguments_.with_modes(), match, numbers);
  }

  Callee& callee_;
  const Arguments& arguments_;
  tracing::Tracer& tracer_;
  Company company_;
  state::Keeper keeper_;
  DynamoPause dynamo_;
  const With jagged_{py::module_::import("fusee._jagged").attr("substitutes")()};
  symbolic::Language::Span language_;
  state::Snapshot snapshot_;
  const Overrides overrides_ = current_overrides();
  const bool grad_mode_ = c10::GradMode::is_enabled();
};

}  // namespace

std::unique_ptr<Signature> trace_call(Callee& callee, const Arguments& arguments, tracing::Tracer& tracer,
                                      py::object& result) {
  return TracedCall(callee, arguments, tracer).answer(result);
}

}  // namespace fusee::binding
