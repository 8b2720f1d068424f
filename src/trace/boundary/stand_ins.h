// The proxies that a function gets for its arguments. Each shares its argument's elements, but not its geometry nor its
// `.grad`: what the function does to those, and to its history, is handed back.
#pragma once

#include <c10/util/FunctionRef.h>

#include <unordered_map>

#include "trace/ledger.h"

namespace fusee::tracing {

class StandIns {
 public:
  explicit StandIns(Ledger& ledger) : ledger_(&ledger) {}

  /// One tensor given twice gets one stand-in. `add` gives a new one, which it has told the ledger of.
  at::Tensor make(const at::Tensor& original, c10::function_ref<at::Tensor()> add);
  /// Whether a stand-in can have the tensor's place in autograd's graph.
  static bool can_stand_for(const at::Tensor& original);

  /// Leaves the originals as eager would have, and lets go of the stand-ins. For when the function returns or throws.
  void hand_back();
  /// `result`, but with the original where it is a stand-in or a view of one.
  at::Tensor for_caller(const at::Tensor& result);

 private:
  struct Entry {
    at::Tensor original;
    at::Tensor stand_in;
    int outsider = 0;
    /// The one that both had at first.
    const torch::autograd::Node* node = nullptr;
  };

  const Entry* find(const at::TensorBase& stand_in) const;

  Ledger* ledger_;
  /// By the stand-in, whose address the ledger keeps from being reused.
  std::unordered_map<const c10::TensorImpl*, Entry> entries_;
  std::unordered_map<const c10::TensorImpl*, const Entry*> by_original_;
  std::unordered_map<const c10::TensorImpl*, at::Tensor> views_for_caller_;
};

}  // namespace fusee::tracing
