// What the entrance has said of a call.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runtime/boundary.h"
#include "trace/recording.h"

namespace fusee::tracing {

struct Declarations {
  struct Input {
    enum class Role : uint8_t { ProxiedArgument, BareArgument, State };

    Role role = Role::State;
    int outsider = 0;
  };

  struct Result {
    /// Tells duplicates.
    runtime::WeakTensor tensor;
    /// A wrapper has none.
    AliasId alias = kNoAlias;
    /// The outsider that it is, or -1.
    int outsider = -1;
    c10::VariableVersion counter;
    c10::DispatchKeySet keys;
    bool is_view = false;
    bool requires_grad = false;
    bool has_history = false;
    /// That of a view with a history, if it is of the function's making.
    const c10::TensorImpl* base = nullptr;
    /// Of a wrapper that the function has made. Its parts are results too.
    std::shared_ptr<const wrappers::Form> form;
    std::vector<const c10::TensorImpl*> parts;
  };

  std::vector<Input> inputs;
  std::vector<Result> results;
  /// What the caller gets for them, also in a trace that is refused.
  std::vector<runtime::WeakTensor> given;
  /// The numbers among the results.
  std::vector<sym::Number> numbers;
  bool state_is_hidden = false;
  bool ignores_gradients = false;
  /// Whether autograd has built a graph, which holds tensors too, and may never be freed.
  bool has_graph = false;
  /// Whether a result does.
  bool needs_gradient = false;
  /// Those that it holds through the entrance's objects, as a hook's closure does.
  std::unordered_set<const c10::TensorImpl*> saved_by_entrance;
  /// How many references to a tensor the results account for, as themselves or as their base.
  std::unordered_map<const c10::TensorImpl*, size_t> result_references;

  /// Likewise for autograd's graph, as far as is known.
  std::unordered_map<const c10::TensorImpl*, size_t> graph_references;

  /// The first of each.
  std::unordered_map<const c10::TensorImpl*, int> result_positions() const {
    std::unordered_map<const c10::TensorImpl*, int> positions;
    for (int i = 0; i < std::ssize(results); ++i) positions.emplace(results[i].tensor._unsafe_get_target(), i);
    return positions;
  }

  /// How many references to `tensor` neither accounts for. Exact only where the state is hidden.
  size_t other_references(const runtime::WeakTensor& tensor) const {
    size_t count = tensor.use_count();
    for (const auto* references : {&result_references, &graph_references}) {
      const auto found = references->find(tensor._unsafe_get_target());
      if (found != references->end()) count -= std::min(count, found->second);
    }
    return count;
  }
};

}  // namespace fusee::tracing
