// Says how each result is rebuilt from the inputs and the graph's outputs.
#pragma once

#include "trace/boundary/declarations.h"
#include "trace/ledger.h"

namespace fusee::tracing {

/// Needs the inputs bound, and the buffers not yet merged: a view belongs to the input that it was made from. Fills in
/// the outputs of the recording and the results of `boundary`. Throws Untraceable.
void bind_results(Ledger& ledger, const Declarations& declared, runtime::Boundary& boundary);

/// Once the buffers have their final extent: counts the offsets in each output from its first element.
void rebase_results(const Recording& recording, runtime::Boundary& boundary);

}  // namespace fusee::tracing
