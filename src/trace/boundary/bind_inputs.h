// Says where each outsider comes from on later calls, and guards what the trace saw of it.
#pragma once

#include "trace/boundary/declarations.h"
#include "trace/ledger.h"

namespace fusee::tracing {

/// Gives each outsider's buffer an input, or makes it a literal. A temporary such as `weight.data` gets the input of
/// the tensor that it was made from. Fills in the inputs of the recording and of `boundary`, all but the windows.
/// Gives the outsider that each input is. Throws Untraceable.
std::vector<const Outsider*> bind_inputs(Ledger& ledger, const Declarations& declared, runtime::Boundary& boundary);

}  // namespace fusee::tracing
