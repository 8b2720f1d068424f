#include "graph/rewriter.h"

namespace fusee::graph {

Rewriter::Rewriter(const Graph& from) : from_(&from), replacements_(from.value_count(), kNone) {
  to_.scope = from.scope;
  for (const ValueId input : from.inputs()) replace(input, to_.add_input(from.type(input)));
}

Node Rewriter::translate(const Node& node) const {
  Node translated = node;
  for (ValueId& input : translated.inputs) input = (*this)[input];
  return translated;
}

void Rewriter::keep(Node translated) {
  const std::vector<ValueId> old = translated.results;
  const std::vector<std::optional<Type>> types = from_->result_types(translated);
  const Node& kept = to_.add(std::move(translated), types);
  for (size_t i = 0; i < old.size(); ++i) {
    if (old[i] != kNone) replace(old[i], kept.results[i]);
  }
}

Graph Rewriter::finish() && {
  for (const ValueId output : from_->outputs) to_.outputs.push_back((*this)[output]);
  for (const Write& write : from_->writes) to_.writes.push_back({(*this)[write.input], (*this)[write.value]});
  return std::move(to_);
}

}  // namespace fusee::graph
