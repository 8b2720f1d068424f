// Chooses the loop along which the lanes run, by what its loads and stores would cost.
#pragma once

#include "schedule/group.h"

namespace fusee::schedule {

inline constexpr int kNoLoop = -1;

struct VectorChoice {
  int loop = kNoLoop;
  /// Of all iterations, in vector instructions.
  double cost = 0;
};

/// One of the shared loops; or none, if the stages do better each with an inner loop of its own.
VectorChoice choose_vector_loop(const Group& group, const loops::Target& target);

/// One of the loops from `outer` on, which these stages have in common; or none, if scalar code does better.
VectorChoice choose_inner_vector_loop(std::span<const Stage* const> stages, int outer, const loops::Target& target);

/// Of one step of the stage with this many lanes along `loop`, which may be kNoLoop.
double step_cost(const Stage& stage, int loop, int64_t lanes);

/// As many elements as fill a register.
int native_lanes(std::span<const Stage* const> stages, const loops::Target& target);

std::vector<const Stage*> members(const Group& group);

}  // namespace fusee::schedule
