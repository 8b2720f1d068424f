// Turns an Attention node into a kernel, which reads q, k and v where they lie and computes its masks as it goes.
#pragma once

#include "kernels/attention.h"
#include "schedule/storage.h"

namespace fusee::schedule {

/// The values that must be stored for the kernel to read q, k and v.
std::vector<graph::ValueId> attention_sources(const Storage& storage, const graph::Node& node);
/// Those that it reads once for each score.
std::span<const graph::ValueId> score_operands(const graph::Node& node);
sym::Expr score_count(const graph::Graph& graph, const graph::Node& node);

KernelStep attention_kernel(const Storage& storage, const graph::Node& node,
                            const decltype(kernels::Attention::epilogue)& epilogue, const loops::Target& target);

}  // namespace fusee::schedule
