// Looks inside one program. A program keeps only machine code, so its schedule is made again from the graph.
#pragma once

#include <span>
#include <string>

#include "api/programs.h"
#include "explain/report.h"
#include "explain/roofline.h"

namespace fusee::explain {

/// Gives the steps and the kernels. `inputs` are the names of the graph's first inputs.
Program study(const graph::Graph& graph, const api::Programs::Entry& entry, std::span<const std::string> inputs,
              Limits& limits);

}  // namespace fusee::explain
