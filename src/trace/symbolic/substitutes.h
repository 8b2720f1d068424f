// Composite operators that would pin what need not be pinned, put in other words.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "trace/symbolic/symbols.h"

namespace fusee::tracing {

/// Replaces the arguments at the end of `stack` by the results, or gives false and does nothing.
bool run_substitute(Symbols& symbols, const c10::OperatorHandle& op, torch::jit::Stack& stack);

}  // namespace fusee::tracing
