// What libtorch's optimisers do past the dispatcher, as far as it can be told from the operators around it.
#pragma once

#include <mutex>
#include <span>
#include <unordered_map>

#include "runtime/boundary.h"
#include "trace/tracer.h"

namespace fusee::api {

/// One for each compiled function. Safe for many threads at once.
class TrainingWatch {
 public:
  /// Runs `function`, inside `Tracer::run`.
  ///
  /// A stock `step()` refuses the trace, which would keep its rate and its count for good.
  ///
  /// `zero_grad()` drops gradients before any operator has shown their parameters to the tracer. The first trace then
  /// serves only calls that find none. Later ones notice those parameters before the function starts.
  void run(tracing::Tracer& tracer, std::span<const at::Tensor> arguments, c10::function_ref<void()> function);

  using Leaves = std::unordered_map<const c10::TensorImpl*, runtime::WeakTensor>;

 private:
  std::vector<at::Tensor> leaves_with_gradients();

  std::mutex mutex_;
  /// The closed-over tensors that require gradients, of all traces so far.
  Leaves leaves_;
};

}  // namespace fusee::api
