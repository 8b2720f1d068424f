// Holds what a rule said against what eager gave.
#pragma once

#include "sizes/site.h"

namespace fusee::sizes {

/// The geometry of each outcome of the call, as `Inference::placed` promises it. Pins the call where they disagree.
std::vector<std::optional<graph::Placed>> settle(const Site& site, const Call& call, const Results& results);

/// Prints a remark on the call under FUSEE_DEBUG=trace.
void remark(const Call& call, std::string_view text);

}  // namespace fusee::sizes
