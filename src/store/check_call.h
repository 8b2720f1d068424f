// The tracer records calls that have run, so the compiler takes for granted that they fit their schemas. A file's may
// not.
#pragma once

#include <optional>
#include <string>

#include "graph/graph.h"

namespace fusee::store {

/// How a verified Call disagrees with its operator's schema, as "is given a wrong 'dim'"; nothing if it agrees.
std::optional<std::string> mismatch_with_schema(const graph::Node& node);

}  // namespace fusee::store
