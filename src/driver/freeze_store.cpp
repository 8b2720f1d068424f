#include "driver/freeze_store.h"

#include <sstream>

#include "graph/printer.h"
#include "graph/spelling.h"

namespace fusee::driver {

using graph::Graph;
using graph::kNone;
using graph::ValueId;

std::vector<at::Tensor> FoldedStore::evaluate(Graph graph, std::span<const FrozenInput> inputs, const Run& run) {
  const std::scoped_lock lock(mutex_);
  const std::vector<Number> numbers = number_values(graph, inputs);
  const std::vector<ValueId> wanted = std::exchange(graph.outputs, {});
  std::unordered_map<Number, size_t> place_of_new;
  for (const ValueId output : wanted) {
    if (!tensors_.contains(numbers[output]) && place_of_new.emplace(numbers[output], graph.outputs.size()).second)
      graph.outputs.push_back(output);
  }
  if (!graph.outputs.empty()) {
    const std::vector<at::Tensor> made = run(graph);
    for (const auto& [number, place] : place_of_new) tensors_.emplace(number, made[place]);
  }
  std::vector<at::Tensor> tensors;
  tensors.reserve(wanted.size());
  for (const ValueId output : wanted) tensors.push_back(tensors_.at(numbers[output]));
  return tensors;
}

std::vector<FoldedStore::Number> FoldedStore::number_values(const Graph& graph, std::span<const FrozenInput> inputs) {
  std::vector<Number> numbers(graph.value_count());
  const auto define = [&](ValueId value, const std::string& origin) {
    std::ostringstream description;
    graph::write_type(description << origin << ": ", graph.type(value));
    numbers[value] = number_of(std::move(description).str());
  };
  for (size_t i = 0; i < inputs.size(); ++i) define(graph.inputs()[i], c10::str("input ", inputs[i].promise));
  for (graph::Node node : graph.nodes()) {
    const std::vector<ValueId> results = std::exchange(node.results, {});
    for (ValueId& input : node.inputs) input = input == kNone ? kNone : static_cast<ValueId>(numbers[input]);
    node.source = nullptr;
    const std::string text = print(graph, node);
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i] != kNone) define(results[i], c10::str(i, " of ", text));
    }
  }
  return numbers;
}

FoldedStore::Number FoldedStore::number_of(std::string description) {
  return numbers_.try_emplace(std::move(description), numbers_.size()).first->second;
}

}  // namespace fusee::driver
