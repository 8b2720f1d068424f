// Names the arguments of a call, so that it makes no difference which of them are passed by keyword.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace fusee::store {

struct ParameterNames {
  struct Argument {
    std::string name;
    /// Its position in the call.
    size_t given = 0;
  };

  std::vector<std::string> names;
  /// How many of the first can be passed by position.
  size_t positional = 0;

  /// For `count` arguments, of which the last have `keywords`. Those that `names` has come first, in its order. Further
  /// positional ones are named as "argument 3".
  std::vector<Argument> arrange(size_t count, std::span<const std::string> keywords) const;
};

}  // namespace fusee::store
