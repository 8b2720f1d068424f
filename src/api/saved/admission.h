// Checks a call against a saved variant. Where a compiled function would trace again, a loaded one has only an error to
// give. So it asks less: any plain tensor will do, made in any mode, and one with other strides can be copied.
#pragma once

#include <span>
#include <string>

#include "store/saved.h"

namespace fusee::api {

class Admission {
 public:
  struct Call {
    /// As `store::Variant::arguments`.
    const Value& arguments;
    std::span<const store::Cell> state;
    runtime::Modes modes;
    /// Whether an input that is only read may be copied, to give it the strides that are needed.
    bool may_copy = false;
  };

  /// Both must outlive it.
  Admission(const store::Variant& variant, const runtime::Boundary& boundary);

  /// If so, `filling` has the graph's inputs and its free parameters.
  bool admits(const Call& call, store::Filling& filling) const;
  /// The condition that it breaks, in the user's terms. Empty if there is none.
  std::string explain(const Call& call) const;

 private:
  class Check;

  const store::Variant* variant_;
  const runtime::Boundary* boundary_;
  std::vector<bool> is_argument_;
  /// The inputs that a copy can stand for.
  std::vector<bool> can_be_copied_;
  at::Tensor blank_ = runtime::blank_tensor();
};

}  // namespace fusee::api
