#include "api/saved/loaded_variant.h"

#include <c10/core/GradMode.h>
#include <fusee/error.h>

#include <set>

#include "api/capture.h"
#include "api/saved/portable.h"
#include "driver/interpret.h"
#include "store/tensors.h"

namespace fusee::api {
namespace {

std::optional<driver::Freezer> make_freezer(const store::Variant& variant, driver::Frozen* frozen) {
  if (frozen == nullptr) return std::nullopt;
  std::set<int> state;
  for (const store::Access& read : variant.reads) {
    if (read.outline.form == store::Outline::Form::Input) state.insert(read.outline.index);
  }
  return driver::Freezer(*frozen, std::vector(state.begin(), state.end()));
}

}  // namespace

LoadedVariant::LoadedVariant(const store::Saved& function, const store::Variant& variant, driver::Frozen& frozen)
    : saved(variant),
      boundary(make_boundary(variant)),
      admission(variant, boundary),
      frozen_(function.freeze ? &frozen : nullptr),
      written_(driver::written_inputs(variant.graph)),
      programs_(function.name, variant.graph, make_freezer(variant, frozen_), /*verify=*/false) {}

runtime::Outcome LoadedVariant::run(Host& host, store::Filling& call, runtime::Arena& arena) {
  if (frozen_ != nullptr && !written_.empty()) frozen_->promises.note_writes(span_of(call.inputs), written_);
  boundary.lend_gradients(call.inputs, saved.graph.outputs.size(), call.results);
  const runtime::Outcome outcome = programs_.run(host, {span_of(call.inputs), call.numbers, call.results, arena});
  outcome == runtime::Outcome::Done ? leave(call) : call.results.clear();
  return outcome;
}

bool LoadedVariant::interpret(Host& host, store::Filling& call) const {
  bool is_done = false;
  host.run_long([&] { is_done = driver::interpret(saved.graph, span_of(call.inputs), call.numbers, call.results); });
  if (is_done) leave(call);
  return is_done;
}

void LoadedVariant::leave(store::Filling& call) const {
  const c10::NoGradGuard no_history;
  boundary.leave(call.inputs, call.results, call.numbers);
  for (const at::Tensor& result : call.results) {
    if (store::lies_within(runtime::Geometry::of(result), result.storage().nbytes())) continue;
    throw Error("fusee: this function was loaded from a faulty file: a result does not lie within its memory.");
  }
}

}  // namespace fusee::api
