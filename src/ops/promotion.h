// The dtype that eager computes an operator in.
#pragma once

#include "ops/value.h"

namespace fusee::ops {

enum class Promotion : uint8_t {
  Common,  ///< As `torch.result_type`: a 0-dim tensor or a number counts only if it is of a higher category.
  Float,   ///< The same, but integers and bool become the default dtype.
};

ScalarType promote(std::span<const Value> operands, Promotion promotion = Promotion::Common);
/// Both, as tensors of their promoted dtype.
std::pair<Value, Value> promoted(Value a, Value b);

}  // namespace fusee::ops
