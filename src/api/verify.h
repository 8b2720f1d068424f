// `verify=True`: holds a program to the graph that it was compiled from.
#pragma once

#include <string>

#include "graph/graph.h"
#include "runtime/program.h"

namespace fusee::api {

/// Runs `program` as usual, and `graph` on ATen with the same inputs and random numbers. Throws fusee::Error, with the
/// operator and the line behind the first tensor that differs. `name` is the function's.
runtime::Outcome run_verified(const std::string& name, const graph::Graph& graph, const runtime::Program& program,
                              std::span<const at::Tensor> inputs, runtime::Tensors& outputs);

}  // namespace fusee::api
