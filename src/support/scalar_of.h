// Python's numbers as ATen takes them. It stands apart, as the graph and the runtime do not know each other.
#pragma once

#include <c10/core/Scalar.h>

#include <bit>

#include "sym/number.h"

namespace fusee {

inline c10::Scalar scalar_of(sym::Number::Kind kind, int64_t word) {
  if (kind == sym::Number::Kind::Float) return std::bit_cast<double>(word);
  return kind == sym::Number::Kind::Bool ? c10::Scalar(word != 0) : c10::Scalar(word);
}

}  // namespace fusee
