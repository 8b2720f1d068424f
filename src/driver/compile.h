// The pipeline, from a functional graph to a program.
#pragma once

#include <memory>

#include "graph/graph.h"
#include "runtime/program.h"

namespace fusee::driver {

/// Compiles for FUSEE_TARGET, or for the host. Throws fusee::Error if it cannot.
std::unique_ptr<runtime::Program> compile(graph::Graph graph);

}  // namespace fusee::driver
