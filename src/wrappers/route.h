// Brings operators to the handlers of C++ wrappers.
//
// No dispatch key between autograd's and the tracer's is free, and a key has only one fallback. So each operator gets a
// kernel of its own for the Python key, which leaves Python's own calls to that key's fallback.
#pragma once

namespace fusee::wrappers {

/// Gives that kernel to the operators that have been defined since the last call. Cheap if there are none. A process
/// that makes no C++ wrapper never calls it, and keeps its dispatcher as it is.
void route_operators();

}  // namespace fusee::wrappers
