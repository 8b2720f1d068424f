#include "trace/boundary/bind_parameters.h"

#include "trace/placement.h"
#include "trace/symbolic/numbers.h"

namespace fusee::tracing {
namespace {

void resolve_recording(Ledger& ledger) {
  Recording& recording = ledger.recording;
  for (AliasId alias = 0; alias < std::ssize(recording.aliases); ++alias) {
    recording.aliases[alias].placed = ledger.placed(alias);
  }
  for (Step& step : recording.steps) {
    for (graph::Argument& argument : step.arguments) resolve_numbers(ledger.scope(), argument);
  }
}

/// An input that came with parameters is checked through them, even if all have been pinned since.
void bind_entry(Ledger& ledger, std::span<const Outsider* const> inputs, runtime::Boundary& boundary) {
  sym::CalculatorBuilder entry(&ledger.scope(), sym::CalculatorBuilder::Checks::Entry);
  for (int input = 0; input < std::ssize(inputs); ++input) {
    const AliasId alias = ledger.recording.buffers[inputs[input]->buffer].origin;
    if (is_constant(ledger.recording.aliases[alias].placed)) continue;
    const graph::Placed placed = ledger.placed(alias);
    ledger.recording.inputs[input] = static_cast<const graph::Type&>(placed);
    boundary.guards.tensors[input].has_shape = false;
    boundary.parameters.inputs.emplace_back(input, placed.sizes, placed.strides, entry);
  }
  boundary.parameters.entry = std::move(entry).finish();
}

void bind_exit(const Ledger& ledger, const Declarations& declared, runtime::Boundary& boundary) {
  for (int result = 0; result < std::ssize(boundary.results); ++result) {
    if (declared.results[result].alias == kNoAlias) continue;
    const Alias& alias = ledger.recording.aliases[declared.results[result].alias];
    if (is_constant(alias.placed)) continue;
    const graph::Placed& placed = alias.placed;
    const int64_t start = alias.geometry.offset - boundary.results[result].geometry.offset;
    boundary.placements.push_back({result, placed.sizes, strides_even_if_empty(placed), placed.offset - start});
  }
  for (const sym::Number& number : declared.numbers) {
    boundary.number_words.push_back(ledger.scope().resolve(number.word()));
  }
  boundary.prepare_exit(ledger.scope().free_count() > 0 ? &ledger.scope() : nullptr);
}

runtime::Words free_examples(const Ledger& ledger, const Parameters& parameters) {
  const sym::Scope& scope = ledger.scope();
  runtime::Words free(scope.free_count());
  for (size_t i = 0; i < parameters.sources().size(); ++i)
    free[parameters.sources()[i].slot] = parameters.examples()[i];
  for (const Step& step : ledger.recording.steps) {
    for (const graph::Binding& binding : step.bindings) {
      free[scope.slot_of(binding.parameter)] = scope.example(sym::Expr::parameter(binding.parameter, sym::kSizeBounds));
    }
  }
  return free;
}

}  // namespace

runtime::Words bind_parameters(Ledger& ledger, const Parameters& parameters, const Declarations& declared,
                               std::span<const Outsider* const> inputs, runtime::Boundary& boundary) {
  boundary.parameters.count = ledger.scope().free_count();
  boundary.parameters.sources = parameters.sources();
  const std::vector<int> input_of = ledger.positions_among(inputs);
  for (runtime::Parameters::Source& source : boundary.parameters.sources) {
    if (source.kind != runtime::Parameters::Source::Kind::Number) source.index = input_of[source.index];
  }
  if (boundary.parameters.count > 0) {
    bind_entry(ledger, inputs, boundary);
    resolve_recording(ledger);
  }
  bind_exit(ledger, declared, boundary);
  return free_examples(ledger, parameters);
}

}  // namespace fusee::tracing
