// What the scheduler needs to know of a processor. It names no instruction.
#pragma once

#include <cstdint>

namespace fusee::loops {

struct Target {
  int vector_bytes = 16;
  int vector_registers = 16;
  /// Whether a masked load or store costs no more than a plain one.
  bool cheap_masks = false;
};

}  // namespace fusee::loops
