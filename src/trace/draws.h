// Which steps draw random numbers, and which draw the same ones.
#pragma once

#include <optional>
#include <vector>

#include "trace/ledger.h"
#include "trace/schema.h"

namespace fusee::tracing {

/// The generator that a call may draw from, if any; undefined for the default one. Custom operators draw without saying
/// so. Throws Untraceable.
std::optional<at::Generator> generator_of(const c10::OperatorHandle& op, Arguments arguments);

/// The tensors that a step has written, then the new ones.
std::vector<AliasId> made_by(const Step& step);

/// Whether both give the same values in every call, if they begin with the same state of the generator. Never for an
/// operator that reads the elements of an operand, as nothing tells that those are the same.
bool draws_alike(const Ledger& ledger, const Step& a, const Step& b);

}  // namespace fusee::tracing
