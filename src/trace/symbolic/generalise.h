// Says what a step that has just run on the examples gives in every call.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "trace/ledger.h"
#include "trace/symbolic/parameters.h"

namespace fusee::tracing {

/// The tensors of a step that has run. Gaps are undefined.
struct StepTensors {
  std::span<const at::Tensor> operands;
  std::span<const at::Tensor> written;
  std::span<const at::Tensor> returned;
};

/// The geometry of each tensor written, then of each returned. Empty where it is the real one in every call.
/// `step` has its arguments and operands, and gets its bindings. Throws Untraceable.
std::vector<std::optional<graph::Placed>> generalise(Ledger& ledger, const Parameters& parameters, Step& step,
                                                     const StepTensors& tensors);

/// What the function gets for an answer of `step`: a datum if it is an `item()` that may vary, and else itself.
c10::IValue generalise_answer(Ledger& ledger, const Parameters& parameters, Step& step, const c10::IValue& answer);

}  // namespace fusee::tracing
