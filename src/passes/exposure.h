// How much of a value its users see, and so how freely a pass may lay it out or replace it.
#pragma once

#include "graph/graph.h"

namespace fusee::passes {

/// Each level includes those before it.
enum class Exposure : uint8_t { Elements, Strides, Memory };

/// One for each value.
std::vector<Exposure> exposures(const graph::Graph& graph);

/// Whether the node depends on the strides of its inputs.
bool sees_strides(const graph::Node& node);

/// The outputs, and what is written to inputs.
std::vector<graph::ValueId> leaving_values(const graph::Graph& graph);

/// For each value, how often a node reads it or it leaves the graph.
std::vector<int> count_uses(const graph::Graph& graph);

}  // namespace fusee::passes
