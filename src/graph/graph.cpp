#include "graph/graph.h"

namespace fusee::graph {

ValueId Graph::add_input(Type type) {
  values_.push_back({std::make_shared<const Type>(std::move(type)), -1});
  return inputs_.emplace_back(value_count() - 1);
}

ValueId Graph::add(Node node, Type type) {
  node.results = {value_count()};
  values_.push_back({std::make_shared<const Type>(std::move(type)), static_cast<int>(nodes_.size())});
  return nodes_.emplace_back(std::move(node)).result();
}

const Node& Graph::add(Node node, std::span<const std::optional<Type>> types) {
  node.results.clear();
  for (const std::optional<Type>& type : types) {
    node.results.push_back(type ? value_count() : kNone);
    if (type) values_.push_back({std::make_shared<const Type>(*type), static_cast<int>(nodes_.size())});
  }
  return nodes_.emplace_back(std::move(node));
}

ValueId Graph::add_input_of(const Graph& from, ValueId input) {
  values_.push_back({from.values_[input].type, -1});
  return inputs_.emplace_back(value_count() - 1);
}

const Node& Graph::add_node_of(const Graph& from, Node node) {
  for (ValueId& result : node.results) {
    if (result == kNone) continue;
    values_.push_back({from.values_[result].type, static_cast<int>(nodes_.size())});
    result = value_count() - 1;
  }
  return nodes_.emplace_back(std::move(node));
}

void Graph::reserve(size_t nodes, size_t values) {
  nodes_.reserve(nodes);
  values_.reserve(values);
}

std::vector<std::optional<Type>> Graph::result_types(const Node& node) const {
  std::vector<std::optional<Type>> types(node.results.size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (node.results[i] != kNone) types[i] = type(node.results[i]);
  }
  return types;
}

}  // namespace fusee::graph
