// Runs a graph on ATen, node by node: the reference that compiled programs are held to.
//
// The graph is as functionalisation gives it, and `free` as a Program takes it: a word for each free parameter of the
// graph's scope, of which the inputs' are read and the data's written. Operators' exceptions pass through.
#pragma once

#include <c10/util/FunctionRef.h>

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "runtime/rollback.h"
#include "runtime/tensors.h"

namespace fusee::driver {

struct Evaluation {
  struct Write {
    size_t input;  ///< Its position among the inputs.
    at::Tensor values;
  };

  runtime::Tensors outputs;
  std::vector<Write> writes;
};

/// Sees what each node read and gave, and may put other results of the same types in their place.
using Inspector =
    c10::function_ref<void(const graph::Node&, const runtime::Tensors& operands, runtime::Tensors& results)>;

/// Its `restore` takes back the draws and the collectives of the evaluations that follow.
runtime::Rollback checkpoint_for(const graph::Graph& graph);

/// The inputs stay as they are; random numbers are drawn, even on a miss, which gives nothing.
std::optional<Evaluation> evaluate(const graph::Graph& graph, std::span<const at::Tensor> inputs,
                                   std::span<int64_t> free, Inspector inspect = {});

/// Evaluates only as far as the last datum, and leaves no mark. False on a miss.
bool find_data(const graph::Graph& graph, std::span<const at::Tensor> inputs, std::span<int64_t> free);

/// Evaluates, makes the writes and appends the outputs, as a Program does. False on a miss.
bool interpret(const graph::Graph& graph, std::span<const at::Tensor> inputs, std::span<int64_t> free,
               runtime::Tensors& outputs);

}  // namespace fusee::driver
