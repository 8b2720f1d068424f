#include "graph/rewriter.h"

namespace fusee::graph {

Rewriter::Rewriter(const Graph& from) : from_(&from), replacements_(from.value_count(), kNone) {
  to_.scope = from.scope;
  to_.reserve(from.nodes().size(), from.value_count());
  for (const ValueId input : from.inputs()) replace(input, to_.add_input_of(from, input));
}

Node Rewriter::translate(const Node& node) const {
  Node translated = node;
  for (ValueId& input : translated.inputs) input = (*this)[input];
  return translated;
}

void Rewriter::keep(Node translated) {
  ValueId next = to_.value_count();
  for (const ValueId old : translated.results) {
    if (old != kNone) replace(old, next++);
  }
  to_.add_node_of(*from_, std::move(translated));
}

Graph Rewriter::finish() && {
  for (const ValueId output : from_->outputs) to_.outputs.push_back((*this)[output]);
  for (const Write& write : from_->writes) to_.writes.push_back({(*this)[write.input], (*this)[write.value]});
  return std::move(to_);
}

}  // namespace fusee::graph
