// Why a step is left to ATen. Each reason is a clause, as "it draws random numbers".
#pragma once

#include <string>

#include "schedule/schedule.h"

namespace fusee::explain {

/// `call` is a node of `graph`, which has been lowered. Its scope may gain assumptions.
std::string why_in_aten(const graph::Graph& graph, const graph::Node& call);
std::string why_in_aten(const schedule::CopyStep& copy);

}  // namespace fusee::explain
