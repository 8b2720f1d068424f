// Which calls a file may hold. Running a loaded function must touch nothing but its tensors and the random stream.
#pragma once

#include <optional>
#include <string>

#include "graph/graph.h"

namespace fusee::store {

/// Why the call is not allowed, as "talks to other processes"; nothing if it is. It has as many arguments as its
/// schema.
std::optional<std::string> objection_to(const graph::Call& call);

}  // namespace fusee::store
