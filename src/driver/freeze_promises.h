// `freeze` is the user's word that tensors keep their values. This is what can be checked of it at next to no cost.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

namespace fusee::driver {

/// About one tensor, as it was at one time. It keeps neither the tensor nor its memory alive.
class Promise {
 public:
  explicit Promise(const at::Tensor& tensor);

  /// Whether `tensor` is that one, in the same memory, and no write to it has been noticed.
  bool holds_for(const at::Tensor& tensor) const { return is_about(tensor) && !is_broken_; }

 private:
  friend class Promises;

  bool is_about(const at::Tensor& tensor) const;

  // While these are held, nothing else can get their addresses.
  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor_;
  c10::weak_intrusive_ptr<c10::StorageImpl> storage_;
  const void* data_;
  uint32_t version_;
  uint64_t first_bytes_;
  std::atomic<bool> is_broken_ = false;
};

/// Those of one function. Safe for many threads at once.
class Promises {
 public:
  /// Gives the same one for as long as the tensor seems unchanged. It lives as long as this does.
  const Promise& about(const at::Tensor& tensor);
  /// The function itself writes there, which need not show in a version counter.
  void note_write(const c10::Storage& storage);
  void note_writes(std::span<const at::Tensor> inputs, std::span<const int> positions);

 private:
  std::mutex mutex_;
  std::unordered_map<const c10::StorageImpl*, std::vector<std::unique_ptr<Promise>>> by_storage_;
};

/// A promise about the input at a position.
struct FrozenInput {
  int position = 0;
  const Promise* promise = nullptr;
};

/// Whether a program that has folded `frozen` may answer a call.
bool promises_hold(std::span<const FrozenInput> frozen, std::span<const at::Tensor> inputs);

}  // namespace fusee::driver
