// The guards of a trace as they were first made, each with the user's line. The scope itself merges and rewrites them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sym/condition.h"

namespace fusee::sym {

/// The copies of a scope share one, which no longer changes once its trace is over.
struct Transcript {
  struct Entry {
    Condition condition;
    std::string location;
  };

  /// Gives the user's current line. Empty once the trace is over.
  std::function<std::string()> locate;
  std::vector<Entry> entries;

  void note(const Condition& condition) {
    if (locate) entries.push_back({condition, locate()});
  }
};

}  // namespace fusee::sym
