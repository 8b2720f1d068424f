// Decides which values are stored, and which are recomputed by each reader.
//
// Some must be stored: results, ATen's operands, reductions, and what would read memory after it is overwritten. The
// rest are stored only where recomputing them costs more time, or keeps more memory alive. Storing too much is cheap: a
// value that ends up in the same loop as its readers stays in registers.
#pragma once

#include "schedule/storage.h"

namespace fusee::schedule {

/// Needs a graph from `write_in_place`. The values in `wanted` are stored whatever it costs.
Storage choose_storage(const graph::Graph& graph, std::span<const graph::ValueId> wanted);

/// How many elements a Reduce combines into each of its own.
sym::Expr reduced_count(const graph::Graph& graph, const graph::Node& node);
/// A reduction over so few elements that it is written out, as an elementwise expression.
bool is_short_reduction(const graph::Graph& graph, const graph::Node& node);
/// A cat along a short, fastest dimension. Unrolling that dimension picks the parts at compile time.
bool is_interleaving(const graph::Graph& graph, const graph::Node& cat);

}  // namespace fusee::schedule
