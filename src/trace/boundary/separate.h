// Makes buffers independent of each other, which is what lets functionalisation treat each as one value.
#pragma once

#include "trace/ledger.h"

namespace fusee::tracing {

/// Needs the inputs bound. Afterwards no buffer that is written overlaps another, and each buffer's `whole` holds all
/// its aliases: inputs that overlap share one window, and a buffer that is left by an alias is widened. Those are
/// pinned. Guards that the inputs of later calls lie likewise. Throws Untraceable.
void separate_buffers(Ledger& ledger, runtime::Boundary& boundary);

}  // namespace fusee::tracing
