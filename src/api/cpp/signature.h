// What the C++ entrance remembers of a traced call.
#pragma once

#include <fusee/detail/flat.h>

#include "api/cpp/state.h"
#include "api/function.h"

namespace fusee::detail {

struct FlatSignature final : api::Signature {
  std::string arguments;
  api::NumberPattern argument_numbers;
  std::string result;
  /// Those of the result, then those that are written to the state.
  api::NumberPattern result_numbers;
  api::StateUse state;
  std::shared_ptr<void> addressed;
  /// For saving it.
  std::vector<Token> argument_tokens;
  std::vector<Token> result_tokens;

  bool recurs() const override { return state.conditions_hold(); }
};

}  // namespace fusee::detail
