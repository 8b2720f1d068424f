// The pipeline, from a functional graph to a program.
#pragma once

#include <memory>
#include <span>

#include "graph/graph.h"
#include "runtime/program.h"

namespace fusee::driver {

/// Compiles for FUSEE_TARGET, or for the host. Throws fusee::Error if it cannot. The program serves the call whose free
/// parameters are `free`, which must pass the graph's guards, and all calls like it.
std::unique_ptr<runtime::Program> compile(const graph::Graph& graph, std::span<const int64_t> free);

}  // namespace fusee::driver
