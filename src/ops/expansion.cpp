#include "ops/expansion.h"

#include <algorithm>

#include "ops/broadcast.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

bool are_native(const graph::Graph& graph, const std::vector<graph::ValueId>& values) {
  return std::ranges::all_of(values,
                             [&](graph::ValueId id) { return id == graph::kNone || graph.type(id).is_native(); });
}

graph::Graph run_formula(const Formula& formula, const graph::Graph& graph, const graph::Node& call) {
  graph::Graph primitives;
  primitives.scope = graph.scope;
  Site site(graph, call, primitives);
  const Values results = formula(site);
  decline_unless(results.size() == call.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (call.results[i] == graph::kNone) continue;
    decline_unless(!results[i].is_number());
    primitives.outputs.push_back(respell(results[i], site.result(i).sizes).id());
  }
  // A size that depends on data is known only to ATen.
  const auto reads = std::ranges::count(primitives.nodes(), graph::Kind::Read, &graph::Node::kind);
  decline_unless(reads == std::ssize(call.call->bindings));
  return primitives;
}

}  // namespace

std::optional<graph::Graph> expansion(const graph::Graph& graph, const graph::Node& call) {
  const Formula* formula = Table::instance().find(call.call->op.operator_name());
  if (formula == nullptr || call.call->has_guessed_sizes || !are_native(graph, call.inputs) ||
      !are_native(graph, call.results)) {
    return std::nullopt;
  }
  try {
    return run_formula(*formula, graph, call);
  } catch (const Declined&) {
    return std::nullopt;
  } catch (const sym::NotConstant&) {
    return std::nullopt;
  }
}

}  // namespace fusee::ops
