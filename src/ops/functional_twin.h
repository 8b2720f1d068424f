// Pairs an operator that writes with the one that returns the same values instead, by their schemas alone.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <string>
#include <vector>

namespace fusee::ops {

struct Twin {
  /// What one of the twin's returns stands for. Exactly one of the two is not -1.
  struct Return {
    int destination = -1;  ///< The original's argument that it is written to.
    int result = -1;       ///< The original's return that it is.
  };

  c10::OperatorHandle op;
  /// For each of the twin's arguments, the original's. A factory's options, which `out` takes the place of, are -1.
  std::vector<int> arguments;
  std::vector<Return> returns;
};

/// Null if there is none. Only ATen's operators are known to follow the naming that this relies on.
const Twin* twin_of(const c10::OperatorHandle& op);

/// The name of `op` called on private copies of what it writes: that of its twin, or else as in "aten::foo_functional".
std::string functional_name(const c10::OperatorHandle& op);

}  // namespace fusee::ops
