// How the results of a trace take their place in autograd's graph. The arithmetic is in the recording's passes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include "wrappers/form.h"

namespace fusee::tracing {

struct Backward {
  /// One of the gradients that a pass takes.
  struct Entry {
    int pass = 0;
    int slot = 0;
  };

  /// Where one of the gradients that it gives goes.
  struct Target {
    enum class Kind : uint8_t {
      None,   ///< A leaf of the function's own, which nobody else has.
      Input,  ///< Among the boundary's.
      Leaf,   ///< Among the results.
      Pass,   ///< A later one.
    };

    Kind kind = Kind::None;
    int index = 0;
    int slot = 0;
  };

  /// A result that has a history.
  struct Root {
    int result = 0;
    Entry entry;
    /// Whether it is an input, which the function has written.
    bool is_input = false;
    bool retains_grad = false;
    /// If it is a view: autograd's `CreationMeta`, which says whether it may be written.
    uint8_t view_kind = 0;
  };

  /// A gradient that a pass takes or gives, as the recording's pass has it.
  struct Bundle {
    /// Null for a plain tensor, which is its own only part.
    std::shared_ptr<const wrappers::Form> form;
    /// Positions among the tangents or the gradients of the recording's pass. Empty for a gradient that never comes.
    std::vector<int> parts;
    /// For each part: the input that it is, as the offsets of a jagged gradient are, or else -1.
    std::vector<int> inputs;
  };

  struct Pass {
    std::vector<Bundle> tangents;
    std::vector<Bundle> gradients;
    /// It has a custom Function with several results, which gets zeros for those that are not used.
    bool takes_zeros = false;
  };

  std::vector<Pass> passes;
  /// The targets of each pass that becomes a node. These passes come first in the recording.
  std::vector<std::vector<Target>> nodes;
  /// Each of the other passes is the hooks on a result: the gradient at this entry goes through it.
  std::vector<Entry> hooks;
  std::vector<Root> roots;
  /// What any backward pass raises, as after the function's own has freed the graph. There are no passes then.
  std::optional<std::string> error;
};

}  // namespace fusee::tracing
