#include "api/saved/loaded.h"

#include <fusee/error.h>

#include <algorithm>
#include <mutex>

#include "api/mismatch.h"
#include "graph/failure.h"
#include "store/file.h"
#include "store/words.h"

namespace fusee::api {
namespace {

/// The rounds in which a call looks for a variant.
enum class Search : uint8_t { SameModes, OtherModes, WithCopies };

bool is_tried_in(Search search, const store::Variant& variant, const runtime::Modes& modes) {
  const bool has_same_modes = variant.grad_mode == modes.grad && variant.autocast == modes.cpu_autocast;
  return search == Search::WithCopies || has_same_modes == (search == Search::SameModes);
}

Value name_arguments(const store::ParameterNames& parameters, std::vector<Value> given,
                     std::span<const std::string> keywords) {
  std::vector<Value> items;
  std::vector<Value> names;
  items.reserve(given.size());
  names.reserve(given.size());
  for (auto& [name, position] : parameters.arrange(given.size(), keywords)) {
    items.push_back(std::move(given[position]));
    names.emplace_back(std::move(name));
  }
  return {Value::Kind::Dict, std::move(items), std::move(names)};
}

}  // namespace

std::unique_ptr<Loaded> Loaded::from(const std::filesystem::path& path) {
  try {
    return graph::with_context([&] { return std::make_unique<Loaded>(store::read(path)); });
  } catch (const Error& cause) {
    throw Error(store::sentence(c10::str("fusee: cannot load ", path.string(), ": ", cause.what())));
  }
}

Loaded::Loaded(store::Saved saved) : saved_(std::move(saved)) {
  for (const store::Variant& variant : saved_.variants) variants_.emplace_back(saved_, variant, frozen_);
}

Value Loaded::operator()(Host& host, std::vector<Value> arguments, std::span<const std::string> keywords) {
  if (tracing::Tracer::is_active()) {
    tracing::Tracer::refuse_current("it calls " + name() + ", which was loaded from a file. Call that outside of it.");
  }
  const Value named = name_arguments(saved_.parameters, std::move(arguments), keywords);
  Admission::Call call{named, saved_.state, runtime::Modes::current()};
  store::Filling filling;
  c10::SmallVector<const LoadedVariant*, 4> missed;
  for (const Search search : {Search::SameModes, Search::OtherModes, Search::WithCopies}) {
    call.may_copy = search == Search::WithCopies;
    for (LoadedVariant& variant : variants_) {
      if (!is_tried_in(search, variant.saved, call.modes) || std::ranges::count(missed, &variant) > 0) continue;
      if (!admits(variant, call, filling)) continue;
      if (answer_by(variant, host, filling)) return conclude(variant.saved, filling);
      missed.push_back(&variant);
    }
  }
  refuse(call);
}

bool Loaded::admits(const LoadedVariant& variant, const Admission::Call& call, store::Filling& filling) const {
  const std::shared_lock lock(mutex_);
  return variant.admission.admits(call, filling);
}

bool Loaded::answer_by(LoadedVariant& variant, Host& host, store::Filling& filling) {
  const runtime::Outcome outcome = variant.run(host, filling, arena_);
  if (outcome == runtime::Outcome::Done) compiled_calls_.fetch_add(1, std::memory_order_relaxed);
  if (outcome == runtime::Outcome::Done || outcome == runtime::Outcome::Missed)
    return outcome == runtime::Outcome::Done;
  if (outcome == runtime::Outcome::Unfit && !has_warned_.exchange(true)) {
    TORCH_WARN("fusee: ", name(), " runs on ATen: ", variant.programs().refusal());
  }
  const bool is_done = variant.interpret(host, filling);
  eager_calls_ += is_done ? 1 : 0;
  return is_done;
}

Value Loaded::conclude(const store::Variant& variant, const store::Filling& filling) {
  // The old values are dropped after the lock, as dropping a tensor may wait for Python's.
  std::vector<Value> values;
  values.reserve(variant.writes.size());
  for (const store::Access& write : variant.writes) values.push_back(store::fill(write.outline, filling));
  if (!values.empty()) {
    const std::unique_lock lock(mutex_);
    for (size_t i = 0; i < values.size(); ++i) std::swap(saved_.state[variant.writes[i].cell].value, values[i]);
  }
  return store::fill(variant.returns, filling);
}

void Loaded::refuse(const Admission::Call& call) const {
  const std::vector<store::Cell> cells = state();
  std::vector<std::string> complaints;
  for (const LoadedVariant& variant : variants_) {
    std::string complaint = variant.admission.explain({call.arguments, cells, call.modes, /*may_copy=*/true});
    if (complaint.empty())
      complaint = "the data leads down a path that was not traced" + locate_branches(variant.saved.graph);
    if (std::ranges::count(complaints, complaint) == 0) complaints.push_back(std::move(complaint));
  }
  const std::string lead = c10::str("fusee: this call fits no saved trace of ", name(), ":");
  const std::string advice = "Make such a call before saving, and with dynamic=True if sizes are to vary.";
  if (complaints.size() == 1) throw Error(c10::str(lead, " ", complaints.front(), ". ", advice));
  throw Error(c10::str(lead, "\n  ", c10::Join("\n  ", complaints), "\n", advice));
}

Stats Loaded::stats() const {
  Stats stats{.compiled_calls = compiled_calls_, .eager_calls = eager_calls_};
  for (const LoadedVariant& variant : variants_) variant.programs().add_to(stats);
  return stats;
}

std::vector<store::Cell> Loaded::state() const {
  const std::shared_lock lock(mutex_);
  return saved_.state;
}

void Loaded::set_state(const std::string& name, Value value) {
  const auto cell = std::ranges::find(saved_.state, name, &store::Cell::name);
  if (cell == saved_.state.end()) throw Error(c10::str("fusee: the state of ", saved_.name, " has no '", name, "'."));
  const std::unique_lock lock(mutex_);
  std::swap(cell->value, value);
}

store::Saved Loaded::saved() const {
  const std::shared_lock lock(mutex_);
  return saved_;
}

}  // namespace fusee::api
