// Tiles a kernel whose lanes must gather what another of its loops would read in a run.
#pragma once

#include "schedule/group.h"

namespace fusee::schedule {

/// If there is such a loop, a cache line's worth of it moves inside the vector loop `axis`, as the last shared loops.
/// The very last has loops::kTileColumns iterations, and wants unrolling. Updates `axis`.
bool tile_transposes(Group& group, int& axis);

/// Whether it is likely to want tiles that overlap, which a write in place would cost it.
bool has_ragged_tiles(const Group& group);

}  // namespace fusee::schedule
