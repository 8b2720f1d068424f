// Reads the text form that graph/printer.h describes.
#pragma once

#include <string_view>

#include "graph/graph.h"

namespace fusee::graph {

/// Values may have any names, as `%x`, and are numbered in the order of their lines. The graph is not verified.
/// Throws fusee::Error with the line and the cause. Its time and memory are linear in the text: see sym/work_limit.h.
Graph parse(std::string_view text);

}  // namespace fusee::graph
