// The small vocabulary that a running call shares with its callers.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

namespace fusee::runtime {

using Tensors = c10::SmallVector<at::Tensor, 8>;

/// Numbers as `sym::Number` keeps them: an integer, zero or one, or the bits of a double.
using Words = c10::SmallVector<int64_t, 16>;

/// How a run ended. Unless it is Done, the inputs and the generators are as they were before it.
enum class Outcome : uint8_t {
  Done,
  Missed,  ///< The data leads down a path that was not traced: another variant, or a new trace, must answer.
  Unfit,   ///< The trace holds, but this program of it was made for other sizes or numbers.
  Failed,  ///< Eager would raise: it must answer, so that the error is its own.
};

/// The concrete form of a dense tensor.
struct Layout {
  c10::ScalarType dtype = c10::ScalarType::Float;
  c10::Device device = c10::kCPU;
  c10::SmallVector<int64_t, 5> sizes;
  c10::SmallVector<int64_t, 5> strides;
};

}  // namespace fusee::runtime
