// Runs a Python function under the tracer and the state watch, and works out its signature.
#pragma once

#include "binding/call.h"

namespace fusee::binding {

/// Sets `result`, which like the state then holds only what `tracer` gave for the caller, unless the trace is refused.
/// Null if the trace is to be dropped.
std::unique_ptr<Signature> trace_call(Callee& callee, const Arguments& arguments, tracing::Tracer& tracer,
                                      py::object& result);

}  // namespace fusee::binding
