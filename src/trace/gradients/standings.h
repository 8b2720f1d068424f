// A tensor's `.grad`, `requires_grad` and hooks are assigned past the dispatcher. So they are noted before the function
// can touch them, and compared afterwards.
#pragma once

#include <torch/csrc/autograd/function.h>

#include <unordered_map>
#include <vector>

#include "runtime/boundary.h"
#include "runtime/gradient.h"

namespace fusee::tracing {

struct Standing {
  runtime::WeakTensor tensor;
  runtime::WeakTensor gradient;
  /// Invalid for a leaf.
  torch::autograd::Edge history;
  bool has_gradient = false;
  bool requires_grad = false;
  size_t hooks = 0;
  uint32_t version = 0;
  /// It was first met as an operand, so the function may have changed it before.
  bool is_late = false;
  /// Whether the function had let go of `gradient` before its first operator.
  bool discards_gradient = false;
  /// Whether another `.grad` can only be another thread's doing, and so counts as none.
  bool ignores_gradient = false;

  bool keeps_gradient(const at::Tensor& now) const;
  /// Whether the tensor lives, and has another `.grad` or `requires_grad` now.
  bool has_changed() const;
};

class Standings {
 public:
  /// Only the first note of a tensor counts.
  const Standing& note(const at::Tensor& tensor, bool is_late);
  /// For each operator of the function.
  void on_operator();
  /// The function cannot have assigned the `.grad` of any tensor that has been noted.
  void ignore_gradients();

  const Standing& of(const runtime::WeakTensor& tensor) const {
    return all_[positions_.at(tensor._unsafe_get_target())];
  }
  bool has(const at::Tensor& tensor) const { return positions_.contains(tensor.unsafeGetTensorImpl()); }
  const std::vector<Standing>& all() const { return all_; }

 private:
  std::vector<Standing> all_;
  std::unordered_map<const c10::TensorImpl*, size_t> positions_;
  bool has_begun_ = false;
};

using runtime::gradient_of;

}  // namespace fusee::tracing
