// Removes what a nest does not use, joins neighbouring accesses, and moves constant offsets from
// the code into the buffers. Needs a nest as the builder left it: operands come before their users.
#pragma once

#include "loops/nest.h"

namespace fusee::loops {

Nest tidy(Nest nest);

}  // namespace fusee::loops
