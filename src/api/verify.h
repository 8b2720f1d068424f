// `verify=True`: holds a program to the graph that it was compiled from.
#pragma once

#include <string>

#include "graph/graph.h"
#include "runtime/program.h"

namespace fusee::api {

/// Runs `program` as usual, and `graph` on ATen with the same inputs and random numbers. If they disagree by more than
/// rounding explains, throws fusee::Error with the first operator at fault and its line. `name` is the function's.
runtime::Outcome run_verified(const std::string& name, const graph::Graph& graph, const runtime::Program& program,
                              std::span<const at::Tensor> inputs, std::span<int64_t> free, runtime::Tensors& outputs);

}  // namespace fusee::api
