// Turns Attention nodes into kernels, which read q, k and v where they lie and compute their masks as they go.
#pragma once

#include <unordered_map>
#include "kernels/attention.h"
#include "kernels/catalogue.h"
#include "schedule/storage.h"

namespace fusee::schedule {

/// The values that must be stored for the kernel to read q, k, v and a gradient.
std::vector<graph::ValueId> attention_sources(const Storage& storage, const graph::Node& node);
/// Those that it reads at most once for each score.
std::span<const graph::ValueId> score_operands(const graph::Node& node);
sym::Expr score_count(const graph::Graph& graph, const graph::Node& node);

/// For each result that takes a `joint_kernel`, all the parts of its attention in their order. A result on its own is
/// not among them: it takes an epilogue, as a product does.
using JointParts = std::unordered_map<graph::ValueId, std::vector<graph::ValueId>>;
JointParts joint_parts(const graph::Graph& graph);

/// It stores them all.
KernelStep joint_kernel(const Storage& storage, std::span<const graph::ValueId> parts, kernels::Catalogue& catalogue);

KernelStep attention_kernel(const Storage& storage, const graph::Node& node,
                            const decltype(kernels::Matmul::epilogue)& epilogue, kernels::Catalogue& catalogue);

}  // namespace fusee::schedule
