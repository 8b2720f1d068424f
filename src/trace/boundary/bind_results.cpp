#include "trace/boundary/bind_results.h"

#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <unordered_map>

#include "trace/verdict.h"

namespace fusee::tracing {
namespace {

using Result = runtime::Boundary::Result;

bool has_version(c10::DispatchKeySet keys) { return keys.has(c10::DispatchKey::ADInplaceOrView); }

/// Two counters have no equality, but one moves with the other if they are the same.
bool is_same_counter(c10::VariableVersion a, const c10::VariableVersion& b) {
  if (!a.enabled() || !b.enabled()) return false;
  const uint32_t version_a = a.current_version();
  const uint32_t version_b = b.current_version();
  a.bump();
  const bool moved = b.current_version() != version_b;
  a.set_version(version_a);
  return moved;
}

class ResultBinder {
 public:
  ResultBinder(Ledger& ledger, const Declarations& declared) : ledger_(&ledger), declared_(&declared) {
    for (const Declarations::Input& input : declared.inputs) note_input(ledger.outsiders[input.outsider]);
    for (const Outsider& outsider : ledger.outsiders) {
      if (!outsider.tensor.expired()) note_input(outsider);
    }
    for (const Declarations::Result& result : declared.results) {
      if (first_position_.emplace(result.tensor._unsafe_get_target(), position_of(result)).second &&
          result.alias != kNoAlias) {
        results_in_[ledger.buffer_of(result.alias)].push_back(&result);
      }
    }
  }

  /// Each of several that are one wrapper is put together once.
  Result bind_wrapper(const Declarations::Result& declared, runtime::Boundary& boundary) const {
    if (!declared.form) {
      return {.from = Result::From::Input,
              .index = ledger_->recording.buffers[ledger_->outsiders[declared.outsider].buffer].input};
    }
    const int first = first_position_.at(declared.tensor._unsafe_get_target());
    if (first == position_of(declared)) {
      runtime::Boundary::Assembly& assembly = boundary.assemblies.emplace_back();
      assembly.form = declared.form;
      for (const c10::TensorImpl* part : declared.parts) assembly.parts.push_back(first_position_.at(part));
    }
    const int index = first == position_of(declared) ? static_cast<int>(boundary.assemblies.size()) - 1
                                                     : boundary.results[first].index;
    return {.from = Result::From::Parts,
            .index = index,
            .requires_grad = declared.requires_grad,
            .has_history = declared.has_history};
  }

  Result bind(const Declarations::Result& declared) {
    const Alias& alias = ledger_->recording.aliases[declared.alias];
    Result result{.geometry = alias.geometry,
                  .keys = declared.keys,
                  .requires_grad = declared.requires_grad,
                  .has_history = declared.has_history};
    if (const int first = first_position_.at(declared.tensor._unsafe_get_target()); first != position_of(declared)) {
      result.from = Result::From::Result;
      result.index = first;
    } else if (ledger_->recording.buffers[alias.buffer].input >= 0) {
      bind_to_input(declared, ledger_->recording.buffers[alias.buffer], result);
    } else {
      bind_to_output(declared, alias.buffer, result);
    }
    if (declared.base != nullptr && result.as == Result::As::View &&
        (result.from == Result::From::Input || heir_of(alias.buffer) == nullptr ||
         heir_of(alias.buffer)->tensor._unsafe_get_target() != declared.base)) {
      throw Untraceable("returns views that need gradients, of several tensors in the same memory. Clone those views.");
    }
    const bool is_unrelated = result.as == Result::As::Detached || result.as == Result::As::Data;
    if (result.requires_grad && is_unrelated && !declared_->needs_gradient) {
      throw Untraceable("returns a reinterpreted view of a tensor that requires a gradient. Detach that view.");
    }
    return result;
  }

 private:
  int position_of(const Declarations::Result& result) const {
    return static_cast<int>(&result - declared_->results.data());
  }

  /// A temporary may have the same input as its origin, which is noted first.
  void note_input(const Outsider& outsider) {
    inputs_.emplace(ledger_->recording.buffers[outsider.buffer].input, &outsider);
  }

  void bind_to_input(const Declarations::Result& declared, const Buffer& buffer, Result& result) const {
    const Outsider& input = *inputs_.at(buffer.input);
    result.from = Result::From::Input;
    result.index = buffer.input;
    result.geometry.offset -= buffer.first.bytes().begin / result.geometry.itemsize();
    if (declared.outsider >= 0 && &ledger_->outsiders[declared.outsider] == &input) return;
    if (!is_same_counter(declared.counter, input.counter)) {
      result.as = Result::As::Data;
    } else {
      result.as =
          declared.is_view && result.geometry.dtype == buffer.first.dtype ? Result::As::View : Result::As::Detached;
    }
  }

  void bind_to_output(const Declarations::Result& declared, BufferId buffer, Result& result) {
    std::vector<BufferId>& outputs = ledger_->recording.outputs;
    result.index = static_cast<int>(std::ranges::find(outputs, buffer) - outputs.begin());
    if (std::cmp_equal(result.index, outputs.size())) outputs.push_back(buffer);

    const bool has_dtype = result.geometry.dtype == ledger_->recording.buffers[buffer].first.dtype;
    // The program makes its outputs in the caller's mode, which the function may have left.
    const bool output_has_version = !c10::InferenceMode::is_enabled();
    if (has_dtype && has_version(declared.keys) == output_has_version && &declared == heir_of(buffer)) {
      result.as = Result::As::Restrided;
    } else if (!has_version(declared.keys) || !output_has_version) {
      result.as = Result::As::Data;
    } else {
      result.as = declared.is_view && has_dtype ? Result::As::View : Result::As::Detached;
    }
  }

  /// The result that gets the output itself, if any: the base of the others. A lone view gets it too, which saves a
  /// tensor that only its `_base` would have shown.
  const Declarations::Result* heir_of(BufferId buffer) const {
    const std::vector<const Declarations::Result*>& results = results_in_.at(buffer);
    const auto* base = *std::ranges::min_element(results, {}, [](const Declarations::Result* result) {
      return std::pair(result->is_view, !result->has_history);
    });
    return !base->is_view || results.size() == 1 ? base : nullptr;
  }

  Ledger* ledger_;
  const Declarations* declared_;
  std::unordered_map<int, const Outsider*> inputs_;
  std::unordered_map<const c10::TensorImpl*, int> first_position_;
  /// Without duplicates.
  std::unordered_map<BufferId, std::vector<const Declarations::Result*>> results_in_;
};

}  // namespace

void bind_results(Ledger& ledger, const Declarations& declared, runtime::Boundary& boundary) {
  ResultBinder binder(ledger, declared);
  for (const Declarations::Result& result : declared.results) {
    boundary.results.push_back(result.alias == kNoAlias ? binder.bind_wrapper(result, boundary) : binder.bind(result));
  }
  boundary.results_are_outputs =
      std::ranges::all_of(boundary.results, [](const Result& result) { return result.as == Result::As::Restrided; });
}

void rebase_results(const Recording& recording, runtime::Boundary& boundary) {
  for (Result& result : boundary.results) {
    if (result.from != Result::From::Output) continue;
    const int64_t start = recording.buffers[recording.outputs[result.index]].whole.bytes().begin;
    result.geometry.offset = std::max<int64_t>(result.geometry.offset - (start / result.geometry.itemsize()), 0);
  }
}

}  // namespace fusee::tracing
