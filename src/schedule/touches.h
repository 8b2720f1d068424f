// The buffers that some work touches.
#pragma once

#include <algorithm>
#include <map>

#include "graph/graph.h"

namespace fusee::schedule {

struct Touches {
  /// For each buffer, whether it is written.
  std::map<graph::ValueId, bool> buffers;

  void add(const Touches& other) {
    for (const auto& [buffer, writes] : other.buffers) buffers[buffer] |= writes;
  }

  /// Whether the two must keep their order: one writes what the other touches.
  bool conflict(const Touches& other) const {
    return std::ranges::any_of(other.buffers, [&](const auto& touch) {
      const auto found = buffers.find(touch.first);
      return found != buffers.end() && (found->second || touch.second);
    });
  }
};

}  // namespace fusee::schedule
