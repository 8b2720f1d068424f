// Removes what a nest does not use, joins strided stores that fill each other's gaps, and moves constant offsets from
// the code into the buffers. Needs a nest as the builder left it: operands come before their users.
#pragma once

#include "loops/nest.h"

namespace fusee::loops {

Nest tidy(Nest nest);

}  // namespace fusee::loops
