// The pipeline, from a functional graph to a program.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "codegen/jit.h"
#include "graph/graph.h"
#include "loops/target.h"
#include "runtime/program.h"
#include "schedule/schedule.h"

namespace fusee::driver {

/// Has the last word on a graph of primitives.
using LastPass = std::function<graph::Graph(const graph::Graph&, const loops::Target&)>;

/// For FUSEE_TARGET, or for the host.
codegen::Jit make_jit();

/// Compiles with that, or throws fusee::Error. The program serves the call whose free parameters are `free`, which must
/// pass the graph's guards, and all calls like it.
std::unique_ptr<runtime::Program> compile(const graph::Graph& graph, std::span<const int64_t> free,
                                          const LastPass& freeze = {});

/// The same, as far as the loop nests.
schedule::Schedule lower_and_schedule(const graph::Graph& traced, std::span<const int64_t> free,
                                      const loops::Target& target, const LastPass& freeze = {});

}  // namespace fusee::driver
