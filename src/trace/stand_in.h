// The proxy that a function gets for an argument. It shares the argument's elements, but not its geometry nor its
// place in autograd's graph: what the function does to those is handed back.
#pragma once

#include <ATen/core/Tensor.h>

#include "runtime/geometry.h"

namespace fusee::trace {

class StandIn {
 public:
  StandIn(at::Tensor original, at::Tensor proxy);

  const at::Tensor& original() const { return original_; }
  const at::Tensor& proxy() const { return proxy_; }

  /// Leaves the original as eager would have. For when the function has returned or thrown.
  void hand_back() const;

 private:
  at::Tensor original_;
  at::Tensor proxy_;
  runtime::Geometry geometry_;
  c10::Storage storage_;
};

}  // namespace fusee::trace
