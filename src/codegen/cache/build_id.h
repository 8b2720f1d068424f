// Tells one build of fusee from another.
#pragma once

#include <string_view>

namespace fusee::codegen {

/// The linker's hash of the binary that holds this code, as it was loaded. Empty if it was linked without one.
std::string_view build_id();

}  // namespace fusee::codegen
