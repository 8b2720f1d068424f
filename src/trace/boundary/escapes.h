// Traced tensors that outlive the call without being its results. No later call would store them where they are.
#pragma once

#include "trace/boundary/declarations.h"
#include "trace/ledger.h"

namespace fusee::tracing {

/// Whether Python code holds it, as against C++ alone.
bool is_held_by_python(const runtime::WeakTensor& tensor);

/// See `Declarations::graph_references`.
std::unordered_map<const c10::TensorImpl*, size_t> count_graph_references(const Ledger& ledger);

bool has_escapes(const Ledger& ledger, const Declarations& declared);

}  // namespace fusee::tracing
