// The traced call's caller gets the graph that autograd built in the trace, whose nodes have saved symbols.
#pragma once

#include <atomic>
#include <memory>

#include "trace/boundary/declarations.h"
#include "trace/gradients/history.h"
#include "trace/ledger.h"

namespace fusee::tracing {

/// Once the function has returned or thrown: lets a backward pass through that graph run on the examples.
/// `differentiated_twice`, which may be null, is set if such a pass ever has `create_graph`.
void settle_history(const Ledger& ledger, const History& history, const Declarations& declared,
                    const std::shared_ptr<std::atomic<bool>>& differentiated_twice);

}  // namespace fusee::tracing
