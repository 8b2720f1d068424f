// Says how each call repeats what the function did to its inputs' `.grad` and `requires_grad`.
#pragma once

#include <span>

#include "trace/boundary/declarations.h"
#include "trace/ledger.h"

namespace fusee::tracing {

/// The new `.grad`s, which must become results. Makes outsiders of their owners. Throws Untraceable.
std::vector<at::Tensor> find_new_gradients(Ledger& ledger, const Declarations& declared);

/// The tensors that the function may have changed before they were first met. Another trace can notice them in time.
std::vector<runtime::WeakTensor> find_unnoticed(const Ledger& ledger);

/// Needs the inputs and the results bound. Throws Untraceable.
void bind_standings(const Ledger& ledger, const Declarations& declared, std::span<const Outsider* const> inputs,
                    runtime::Boundary& boundary);

}  // namespace fusee::tracing
