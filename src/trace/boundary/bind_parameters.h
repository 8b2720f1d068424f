// The last part of a trace: its guards are complete, and become checks.
#pragma once

#include "trace/boundary/declarations.h"
#include "trace/ledger.h"
#include "trace/symbolic/parameters.h"

namespace fusee::tracing {

/// Needs the inputs and the results bound. Resolves the recording's expressions, and tells `boundary` how to find the
/// parameters, to check them, and to rebuild the results from them. Gives the examples of the free parameters.
runtime::Words bind_parameters(Ledger& ledger, const Parameters& parameters, const Declarations& declared,
                               std::span<const Outsider* const> inputs, runtime::Boundary& boundary);

}  // namespace fusee::tracing
