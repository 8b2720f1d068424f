// What a recording lacks to be run again under autograd: which tensor each operand was, rather than which memory, and
// the modes that each step ran in.
#pragma once

#include <vector>

#include "runtime/tensors.h"

namespace fusee::tracing {

/// One tensor, by identity.
using SlotId = int32_t;
/// An absent tensor.
inline constexpr SlotId kNoSlot = -1;

struct Tape {
  /// A tensor that is there before the first step: an input of the boundary, or else a copy of `literal`.
  struct Given {
    SlotId slot = 0;
    int input = -1;
    at::Tensor literal;
  };

  struct Returned {
    SlotId slot = kNoSlot;
    /// The function may have read them.
    c10::SmallVector<int64_t, 5> sizes;
  };

  struct Entry {
    /// One per operand of the step.
    std::vector<SlotId> operands;
    /// The operands that it writes and that lie in an input. It changes only their elements and their versions.
    std::vector<SlotId> overwritten;
    /// One per tensor returned, lists flattened.
    std::vector<Returned> returned;
    bool may_draw = false;
    bool grad = false;
    /// The CPU's. Undefined where autocast is off, or has already made its casts, which are steps of their own.
    c10::ScalarType autocast = c10::ScalarType::Undefined;
  };

  int slot_count = 0;
  std::vector<Given> given;
  /// One per step of the recording.
  std::vector<Entry> entries;
  /// One per declared result.
  std::vector<SlotId> results;
};

}  // namespace fusee::tracing
