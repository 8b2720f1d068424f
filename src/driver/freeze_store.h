// What the programs of one function have folded. They share it, so that a weight is packed once however many there are.
#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>

#include "driver/freeze_promises.h"
#include "graph/graph.h"

namespace fusee::driver {

/// Safe for many threads at once.
class FoldedStore {
 public:
  using Run = std::function<std::vector<at::Tensor>(const graph::Graph&)>;

  /// The outputs of `graph`, which has no parameters and no effects. There is a promise about each of its inputs.
  /// `run` is given the graph with only those outputs that are new, if there are any.
  std::vector<at::Tensor> evaluate(graph::Graph graph, std::span<const FrozenInput> inputs, const Run& run);

 private:
  /// Values that are computed alike from the same promises get one number, in whichever graph they are.
  using Number = size_t;

  std::vector<Number> number_values(const graph::Graph& graph, std::span<const FrozenInput> inputs);
  Number number_of(std::string description);

  std::mutex mutex_;
  std::unordered_map<std::string, Number> numbers_;
  std::unordered_map<Number, at::Tensor> tensors_;
};

}  // namespace fusee::driver
