// Which steps give the same values whenever they begin with the same state of a generator.
#pragma once

#include <vector>

#include "trace/ledger.h"

namespace fusee::tracing {

/// The tensors that a step has written, then the new ones.
std::vector<AliasId> made_by(const Step& step);

/// Whether that holds in every call. Never for an operator that reads the elements of an operand, as nothing tells that
/// those are the same.
bool draws_alike(const Ledger& ledger, const Step& a, const Step& b);

}  // namespace fusee::tracing
