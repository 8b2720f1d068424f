// What the entrance has said of a call.
#pragma once

#include <unordered_map>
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
    AliasId alias = kNoAlias;
    /// The outsider that it is, or -1.
    int outsider = -1;
    c10::VariableVersion counter;
    c10::DispatchKeySet keys;
    bool is_view = false;
    bool requires_grad = false;
  };

  std::vector<Input> inputs;
  std::vector<Result> results;
  /// The numbers among the results.
  std::vector<sym::Number> numbers;
  bool state_is_hidden = false;
  /// Whether a result does. Then autograd's graph holds tensors too, and how many is not known.
  bool needs_gradient = false;
  /// How many references to a tensor the results account for, as themselves or as their base.
  std::unordered_map<const c10::TensorImpl*, size_t> result_references;

  /// How many references to `tensor` the results do not account for. Exact only where the state is hidden.
  size_t other_references(const runtime::WeakTensor& tensor) const {
    const auto found = result_references.find(tensor._unsafe_get_target());
    return tensor.use_count() -
           std::min<size_t>(tensor.use_count(), found == result_references.end() ? 0 : found->second);
  }
};

}  // namespace fusee::tracing
