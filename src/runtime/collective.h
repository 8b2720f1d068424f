// The operators of torch.distributed hide their writes, nest lists of tensors and return before they are done. To the
// rest of fusee each is a call of one operator that does none of that:
//
//     fusee_c10d::collective(Tensor(a!)[] written, Tensor[] read, str name, Any collective) -> ()
//
// It goes through the Journal, and waits for the result.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/FunctionRef.h>

#include <span>
#include <vector>

namespace fusee::runtime {

/// A call of such an operator, without its tensors.
class Collective final : public torch::CustomClassHolder {
 public:
  /// The operator above. Its last argument is a capsule that holds one of these.
  static const c10::OperatorHandle& op();

  /// `destination` is the argument that it writes to. If there is none, what it returns is copied to `written`.
  Collective(const c10::OperatorHandle& op, std::span<const c10::IValue> arguments, std::optional<size_t> destination);

  /// `written` has the tensors of the destination, and `read` those of the other arguments, with lists flattened.
  void communicate(std::span<const at::Tensor> written, std::span<const at::Tensor> read) const;

 private:
  c10::OperatorHandle op_;
  /// Undefined tensors hold the places.
  std::vector<c10::IValue> arguments_;
  std::optional<size_t> destination_;
};

/// Appends the defined tensors of `value`, however deep in lists they are.
void append_tensors(const c10::IValue& value, std::vector<at::Tensor>& tensors);

}  // namespace fusee::runtime
