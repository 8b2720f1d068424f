// Turns Attention nodes into kernels, which read q, k and v where they lie and compute their masks as they go.
#pragma once

#include "kernels/attention.h"
#include "schedule/storage.h"

namespace fusee::schedule {

/// The values that must be stored for the kernel to read q, k, v and a gradient.
std::vector<graph::ValueId> attention_sources(const Storage& storage, const graph::Node& node);
/// Those that it reads at most once for each score.
std::span<const graph::ValueId> score_operands(const graph::Node& node);
sym::Expr score_count(const graph::Graph& graph, const graph::Node& node);

/// The parts of the node's attention, in their order, if they take a `joint_kernel`. Otherwise none: the node is no
/// attention, or it is a result on its own, which takes an epilogue as a product does.
std::vector<graph::ValueId> joint_parts(const graph::Graph& graph, const graph::Node& node);
/// It stores them all.
KernelStep joint_kernel(const Storage& storage, std::span<const graph::ValueId> parts, const loops::Target& target);

KernelStep attention_kernel(const Storage& storage, const graph::Node& node,
                            const decltype(kernels::Matmul::epilogue)& epilogue, const loops::Target& target);

}  // namespace fusee::schedule
