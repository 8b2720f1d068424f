// The tensors that a saved function can hold, take and give.
#pragma once

#include "runtime/geometry.h"

namespace fusee::store {

/// Whether it is dense, on the CPU, and has its values in its memory as they are: no wrapper, and no lazy conjugate.
bool is_plain(const at::Tensor& tensor);

/// Whether no size, stride or offset is negative, and all the elements lie within `bytes`. Nothing in it overflows.
bool lies_within(const runtime::Geometry& geometry, size_t bytes);

/// A new leaf, whatever the modes are.
at::Tensor tensor_in(const c10::Storage& storage, const runtime::Geometry& geometry);

}  // namespace fusee::store
