#include "graph/graph.h"

namespace fusee::graph {

ValueId Graph::add_input(Type type) {
  values_.push_back({std::move(type), -1});
  return inputs_.emplace_back(value_count() - 1);
}

ValueId Graph::add(Node node, Type type) {
  node.results = {value_count()};
  values_.push_back({std::move(type), static_cast<int>(nodes_.size())});
  return nodes_.emplace_back(std::move(node)).result();
}

const Node& Graph::add(Node node, std::span<const std::optional<Type>> types) {
  node.results.clear();
  for (const std::optional<Type>& type : types) {
    node.results.push_back(type ? value_count() : kNone);
    if (type) values_.push_back({*type, static_cast<int>(nodes_.size())});
  }
  return nodes_.emplace_back(std::move(node));
}

std::vector<std::optional<Type>> Graph::result_types(const Node& node) const {
  std::vector<std::optional<Type>> types(node.results.size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (node.results[i] != kNone) types[i] = type(node.results[i]);
  }
  return types;
}

}  // namespace fusee::graph
