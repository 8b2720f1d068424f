#pragma once

#include <ATen/core/Tensor.h>

namespace fusee::runtime {

/// Unlike `Tensor::grad`, this does not warn of a tensor that is no leaf.
inline const at::Tensor& gradient_of(const at::Tensor& tensor) { return tensor.unsafeGetTensorImpl()->grad(); }

}  // namespace fusee::runtime
