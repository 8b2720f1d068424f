#include "explain/report.h"

#include "api/mismatch.h"
#include "api/variants.h"
#include "explain/roofline.h"
#include "explain/study.h"
#include "support/compilation.h"

namespace fusee::explain {
namespace {

constexpr size_t kMaxSizesShown = 4;

std::vector<std::string> sizes_of(const api::Programs::Entry& entry, const runtime::Parameters& parameters,
                                  std::span<const std::string> names) {
  std::vector<std::string> sizes;
  for (const runtime::Parameters::Source& source : parameters.sources) {
    if (source.kind == runtime::Parameters::Source::Kind::Size && sizes.size() < kMaxSizesShown)
      sizes.push_back(c10::str(names[source.slot], " = ", entry.free[source.slot]));
  }
  return sizes;
}

std::vector<Program> programs_of(const api::CompiledVariant& variant, const api::Labels& labels, Limits& limits) {
  const std::vector<std::string> inputs = api::name_inputs(variant.boundary, labels);
  const std::vector<std::string> parameters = api::name_parameters(variant.boundary, labels);
  std::vector<Program> all;
  // Pass zero is the call itself. The others take what it saved, which has no names.
  int pass = 0;
  for (const api::Programs* programs : variant.all_programs()) {
    for (int index = 0; index < programs->entries().size(); ++index) {
      const api::Programs::Entry& entry = programs->entries()[index];
      Program program = study(programs->graph(), entry, std::span(inputs).first(pass == 0 ? inputs.size() : 0), limits);
      program.title = c10::str("Program ", entry.number, pass == 0 ? "" : c10::str(" of backward pass ", pass));
      program.reason = entry.reason(parameters);
      program.sizes = sizes_of(entry, variant.boundary.parameters, parameters);
      all.push_back(std::move(program));
    }
    ++pass;
  }
  return all;
}

std::vector<std::string> notes_on(const api::TraceRecord& record) {
  if (record.was_dropped())
    return {"It was not kept: the call raised, or set up something that later calls will find."};
  if (record.variant == nullptr) return {"Calls like it run eagerly: " + record.refusal};

  std::vector<std::string> notes;
  if (const std::string_view reason = record.variant->retirement(); !reason.empty())
    notes.push_back(c10::str("Calls like it now run eagerly: ", reason));
  if (record.variant->all_programs().front()->entries().size() == 0)
    notes.emplace_back("It has no program yet. The next call that fits it compiles one.");
  for (const std::string& container : record.labels.unwatched)
    notes.push_back(container + " is so large that only its identity and length are guarded. A new item is not seen.");
  Stats replayed;
  api::add_operators(record.variant->replayed_operators(), replayed);
  if (!replayed.aten_ops.empty())
    notes.push_back(
        "A backward pass with create_graph=True ran these again in ATen: " + c10::Join(", ", replayed.aten_ops) + ".");
  return notes;
}

}  // namespace

Report make_report(const api::Function& function) {
  Report report{.name = function.name(), .stats = function.stats(), .eager_calls = function.history().eager_calls()};
  const Compilation compilation;
  Limits limits;
  for (const api::TraceRecord& record : function.history().traces()) {
    Trace trace{record.number, record.location, record.reason, notes_on(record)};
    if (record.variant != nullptr) trace.programs = programs_of(*record.variant, record.labels, limits);
    report.traces.push_back(std::move(trace));
  }
  report.machine = limits.summary();
  return report;
}

}  // namespace fusee::explain
