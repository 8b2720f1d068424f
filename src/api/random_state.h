// Lets a graph be evaluated without leaving a mark on the random stream.
#pragma once

#include <ATen/core/Generator.h>

#include <utility>
#include <vector>

#include "graph/graph.h"

namespace fusee::api {

/// The states of the generators that a graph may draw from, as they were when this was made.
class RandomState {
 public:
  explicit RandomState(const graph::Graph& graph);

  void restore() const;

 private:
  void save(at::Generator generator);

  std::vector<std::pair<at::Generator, at::Tensor>> states_;
};

}  // namespace fusee::api
