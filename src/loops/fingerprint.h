// Tells which nests can share their machine code.
#pragma once

#include <string>

#include "loops/nest.h"

namespace fusee::loops {

/// Bytes that are equal for two nests only if their code is. They leave out what the arguments decide: where each
/// buffer lies, and which of the scope's parameters each word is.
std::string fingerprint(const Nest& nest);

}  // namespace fusee::loops
