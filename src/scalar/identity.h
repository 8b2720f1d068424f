// The value from which a reduction by Add, Mul, Min or Max starts.
#pragma once

#include <limits>

#include "scalar/dtype.h"
#include "scalar/op.h"

namespace fusee::scalar {

constexpr double real_identity(Op reduction) {
  if (reduction == Op::Add || reduction == Op::Mul) return reduction == Op::Mul ? 1 : 0;
  return reduction == Op::Min ? std::numeric_limits<double>::infinity() : -std::numeric_limits<double>::infinity();
}

constexpr int64_t integer_identity(Op reduction, DType dtype) {
  if (reduction == Op::Add || reduction == Op::Mul) return reduction == Op::Mul ? 1 : 0;
  if (is_unsigned(dtype) && reduction == Op::Max) return 0;
  if (is_unsigned(dtype)) return dtype == DType::Bool ? 1 : std::numeric_limits<uint8_t>::max();
  const int64_t largest = std::numeric_limits<int64_t>::max() >> (64 - 8 * size_of(dtype));
  return reduction == Op::Min ? largest : -largest - 1;
}

}  // namespace fusee::scalar
