// The code of a kernel, for people to read.
#pragma once

#include <string>

#include "explain/report.h"

namespace fusee::explain {

struct Listing {
  std::string loops;
  std::string assembly;
};

/// It generates the code again, so the entrance must have let go of its locks.
Listing list_code(const Kernel& kernel);

}  // namespace fusee::explain
