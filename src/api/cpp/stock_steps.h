// libtorch's optimisers pass plain doubles and count in C++, so a trace of their `step()` would be stale at once.
#pragma once

#include "trace/tracer.h"

namespace fusee::api {

/// Runs `function`, inside `Tracer::run`, and refuses the trace if that calls such a step. They are found on the stack
/// of their first write, as nothing else tells of them.
void run_without_stock_steps(tracing::Tracer& tracer, c10::function_ref<void()> function);

}  // namespace fusee::api
