#include "passes/saved_layouts.h"

#include <algorithm>
#include <numeric>

#include "ops/convolution.h"

namespace fusee::passes {
namespace {

using graph::Graph;
using graph::Node;
using graph::Type;
using graph::ValueId;

/// Such a one chooses its result's layout. A depthwise one follows its image's.
bool is_dense_convolution(const Graph& graph, const Node& node) {
  return node.call && node.call->op.operator_name().name == "aten::convolution" &&
         (graph.type(node.inputs[1]).sizes[1] != 1 || graph.type(node.inputs[0]).sizes[1] == 1);
}

/// For the result of a dense convolution. ATen keeps those in half types.
bool gets_channels_last(const Type& type) {
  return !c10::isReducedFloatingType(type.dtype) && type.sizes[1].estimate() >= ops::kFewChannels;
}

Type with_channels_last(const Type& type) {
  std::vector<int> order(type.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return Type::dense(type.dtype, type.sizes, order);
}

}  // namespace

std::vector<Type> saved_layouts(const Graph& graph) {
  std::vector<Type> types;
  types.reserve(graph.value_count());
  for (ValueId value = 0; value < graph.value_count(); ++value) types.push_back(graph.type(value));
  std::vector<bool> follows(types.size());
  for (const Node& node : graph.nodes()) {
    for (const ValueId result : node.results) {
      if (result == graph::kNone || types[result].rank() < 3 || !types[result].is_native()) continue;
      const auto leads = [&](ValueId input) {
        return input != graph::kNone && follows[input] && types[input].rank() == types[result].rank() &&
               types[input].sizes[0] == types[result].sizes[0];
      };
      follows[result] = is_dense_convolution(graph, node) ? gets_channels_last(types[result])
                                                          : std::ranges::any_of(node.inputs, leads);
      if (follows[result]) types[result] = with_channels_last(types[result]);
    }
  }
  return types;
}

}  // namespace fusee::passes
