// One backward pass of one call, with what the forward pass has saved for it.
#pragma once

#include <optional>
#include <vector>

#include "autograd/derivative.h"
#include "autograd/rerun.h"

namespace fusee::autograd {

struct SavedTensor {
  at::Tensor tensor;
  /// Disabled if nobody else has the tensor.
  c10::VariableVersion counter{c10::VariableVersion::DISABLED};
  uint32_t version = 0;
};

/// What a forward pass leaves. Each node takes its own share.
struct Forward {
  std::shared_ptr<const Derivative> derivative;
  /// Null if the derivative has no replay.
  std::shared_ptr<Rerun> rerun;
  const runtime::Tensors* inputs = nullptr;
  runtime::Words free;
  /// Those of the derivative's calculator.
  runtime::RegisterFile registers;
  std::vector<SavedTensor> saved;
};

/// Not for two threads at once.
class PassOfCall {
 public:
  using Plan = BackwardPass::Plan;

  PassOfCall(const Forward& forward, int index);

  /// Raises eager's errors for what has been freed or written. `wanted` is asked about each gradient that it gives.
  const Plan& plan_for(std::span<const at::Tensor> tangents, c10::function_ref<bool(size_t)> wanted) const;

  /// Gives those that are absent the zeros that eager would, if any.
  void fill_absent(std::span<at::Tensor> tangents) const;

  /// Nothing if no program can answer. With `frees`, it gets the last references to what `free_after` would drop, and
  /// so can free each as soon as it has read it.
  std::optional<std::vector<at::Tensor>> run(const Plan& plan, std::span<const at::Tensor> tangents, bool frees);

  void free_after(const Plan& plan);

  /// For a pass that neither a program nor a replay can answer.
  [[noreturn]] void fail() const;

  const Derivative& derivative() const { return *derivative_; }
  std::span<const int64_t> free() const { return {free_.data(), free_.size()}; }
  /// That of a plain tangent. Null for a wrapper, and for one that never comes.
  const runtime::Layout* layout_of(size_t slot) const;

 private:
  void drop_saved(const Plan& plan);
  size_t position_of(int need) const;
  bool take_apart(const tracing::Backward::Bundle& bundle, const at::Tensor& tangent, runtime::Tensors& parts) const;
  at::Tensor put_together(const tracing::Backward::Bundle& bundle, runtime::Tensors& parts) const;

  std::shared_ptr<const Derivative> derivative_;
  const BackwardPass* pass_;
  const tracing::Backward::Pass* bundles_;
  runtime::Words free_;
  /// One for each of the pass's needs.
  std::vector<SavedTensor> saved_;
  /// One for each part of a tangent.
  c10::SmallVector<std::optional<runtime::Layout>, 1> layouts_;
  /// The inputs that are parts of bundles, by position.
  std::vector<std::pair<int, at::Tensor>> structure_;
  std::vector<const Plan*> spent_;
};

}  // namespace fusee::autograd
