// What is written, and what lies in what, is judged on the traced call. These guards make that judgement hold for every
// call: by a few inequalities where the layouts are common ones, and by pinning them otherwise.
#pragma once

#include "trace/ledger.h"

namespace fusee::tracing {

/// Afterwards `part` is made of elements of `whole`, or both are constant.
void keep_within(sym::Scope& scope, const graph::Placed& part, const graph::Placed& whole);

/// Needs the buffers separated. Afterwards a written tensor repeats an element, or shares one with another tensor of
/// its step, in every call or in none.
void guard_writes(Ledger& ledger);

}  // namespace fusee::tracing
