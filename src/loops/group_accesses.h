// Joins the loads and the stores that an unrolled loop leaves side by side in memory.
//
// - n stores of stride n fill each other's gaps. As one, they are a shuffle and a contiguous store.
// - Gathers of neighbouring elements are the columns of a tile. As one, they are short loads and a transpose.
#pragma once

#include "loops/nest.h"

namespace fusee::loops {

/// Needs every instruction in a loop's body to be used.
void group_accesses(Nest& nest);

}  // namespace fusee::loops
