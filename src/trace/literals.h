// Tensors whose values the function spells out, as `torch.tensor([1, 2])` does. They are filled past the dispatcher,
// so their values are copied into the recording.
#pragma once

#include <span>
#include <unordered_map>

#include "trace/ledger.h"

namespace fusee::tracing {

class Literals {
 public:
  explicit Literals(Ledger& ledger) : ledger_(&ledger) {}

  /// What `lift_fresh`, by which Python announces a literal, should return. Undefined if `tensor` is none.
  at::Tensor lift(const at::Tensor& tensor);

  /// If all that a step does is to return new meta tensors, makes literals of them and gives true. ATen takes that
  /// way, which leads through Python, to the sizes of each product with a derivative that is zero.
  bool take_valueless(const Step& step, std::span<const at::Tensor> returned);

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

  void keep_values(BufferId id, const at::Tensor& tensor);

  Ledger* ledger_;
  std::unordered_map<BufferId, Blank> blanks_;
};

}  // namespace fusee::tracing
