// Object files to code that can run. A library is one mapping, and nothing else in the process knows of it.
#pragma once

#include <span>
#include <string>

#include "codegen/jit.h"

namespace fusee::codegen {

/// Each object holds one kernel, and may call the C library. Throws std::bad_alloc or fusee::Error.
Library load_objects(std::span<const std::string> objects);

}  // namespace fusee::codegen
