// Gives each buffer of a schedule its memory, and the steps between which it needs it.
//
// The arena stays while outputs are made, whereas eager has freed its intermediates by then. So that the two do not add
// up, intermediates use the memory of the outputs that are yet to be written: a language model's logits, or the
// gradients of a training step.
#pragma once

#include <map>
#include <string>

#include "schedule/pile.h"
#include "schedule/schedule.h"

namespace fusee::schedule {

struct Allocation {
  enum class Origin : uint8_t {
    Input,
    Literal,
    Result,  ///< ATen allocates it.
    Fresh,   ///< A tensor of its own: an output, one whose size depends on data, or what unknown code might keep.
    Piled,   ///< A region of the arena, or of an output.
  };

  Origin origin = Origin::Piled;
  /// The first and the last step that touch it or its guests. An output lasts past the end, and may be touched by none.
  int first_step = 0;
  int last_step = 0;
};

struct MemoryPlan {
  std::map<graph::ValueId, Allocation> buffers;
  /// By the output that hosts them, or kNone for the arena. None is empty.
  std::map<graph::ValueId, std::vector<Region>> piles;
  /// At the estimated sizes.
  int64_t arena_bytes = 0;
};

MemoryPlan plan_memory(const Schedule& schedule);

std::string print(const MemoryPlan& plan);

}  // namespace fusee::schedule
