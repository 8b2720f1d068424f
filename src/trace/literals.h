// Tensors whose values the function spells out, as `torch.tensor([1, 2])` does. They are filled past the dispatcher,
// so their values are copied into the recording.
#pragma once

#include <unordered_map>

#include "trace/ledger.h"

namespace fusee::tracing {

class Literals {
 public:
  explicit Literals(Ledger& ledger) : ledger_(&ledger) {}

  /// What `lift_fresh`, by which Python announces a literal, should return. Undefined if `tensor` is none.
  at::Tensor lift(const at::Tensor& tensor);

  /// The last step was `empty`, which C++ fills through a pointer.
  void add_blank();
  /// Whether raw access to `alias` is the filling of a blank.
  bool accept_raw_access(AliasId alias);
  /// The elements of `tensor` are about to be used: if it lies in a blank, that has its values now.
  void settle(const at::Tensor& tensor, AliasId alias);

 private:
  struct Blank {
    size_t step = 0;
    bool is_filled = false;
  };

  Ledger* ledger_;
  std::unordered_map<BufferId, Blank> blanks_;
};

}  // namespace fusee::tracing
