// Gives each buffer of a schedule its memory, and the steps between which it needs it.
#pragma once

#include <map>

#include "schedule/schedule.h"

namespace fusee::schedule {

struct Allocation {
  enum class Origin : uint8_t {
    Input,
    Literal,
    Result,  ///< ATen allocates it.
    Fresh,   ///< A tensor of its own: an output, one whose size depends on data, or what unknown code might keep.
    Arena,
    Guest,  ///< In the memory of the largest output, before that is written.
  };

  Origin origin = Origin::Arena;
  /// The first and the last step that touch it or its guests. An output lasts past the end, and may be touched by none.
  int first_step = 0;
  int last_step = 0;
  /// Its part of the arena, or of its host.
  sym::Expr offset;
  sym::Expr bytes;
};

struct MemoryPlan {
  std::map<graph::ValueId, Allocation> buffers;
  sym::Expr arena_bytes;
  graph::ValueId host = graph::kNone;
};

/// Buffers whose lives overlap do not overlap in the arena, where each starts on a cache line.
MemoryPlan plan_memory(const Schedule& schedule);

}  // namespace fusee::schedule
