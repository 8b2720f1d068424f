#include "driver/freeze_promises.h"

#include <algorithm>
#include <cstring>

namespace fusee::driver {
namespace {

/// A tensor made under inference mode has no counter.
uint32_t version_of(const at::Tensor& tensor) {
  const c10::VariableVersion& counter = tensor.unsafeGetTensorImpl()->version_counter();
  return counter.enabled() ? counter.current_version() : 0;
}

/// Some writes bump no version, as a batch norm's to its statistics, and a fused optimiser's. They do change nearly
/// every element.
uint64_t first_bytes_of(const at::Tensor& tensor) {
  uint64_t bytes = 0;
  if (!tensor.is_cpu() || tensor.numel() == 0) return bytes;
  const size_t available = tensor.is_non_overlapping_and_dense() ? tensor.nbytes() : tensor.itemsize();
  std::memcpy(&bytes, tensor.const_data_ptr(), std::min(sizeof(bytes), available));
  return bytes;
}

}  // namespace

Promise::Promise(const at::Tensor& tensor)
    : tensor_(tensor.getIntrusivePtr()),
      storage_(tensor.storage().getWeakStorageImpl()),
      data_(tensor.const_data_ptr()),
      version_(version_of(tensor)),
      first_bytes_(first_bytes_of(tensor)) {}

bool Promise::is_about(const at::Tensor& tensor) const {
  return tensor.unsafeGetTensorImpl() == tensor_._unsafe_get_target() &&
         tensor.storage().unsafeGetStorageImpl() == storage_._unsafe_get_target() && tensor.const_data_ptr() == data_ &&
         version_of(tensor) == version_ && first_bytes_of(tensor) == first_bytes_;
}

const Promise& Promises::about(const at::Tensor& tensor) {
  const std::scoped_lock lock(mutex_);
  auto& known = by_storage_[tensor.storage().unsafeGetStorageImpl()];
  const auto found = std::ranges::find_if(known, [&](const auto& promise) { return promise->is_about(tensor); });
  if (found != known.end()) return **found;
  known.push_back(std::make_unique<Promise>(tensor));
  // Memory that the function writes is never trusted again.
  known.back()->is_broken_ = known.front()->is_broken_.load();
  return *known.back();
}

void Promises::note_write(const c10::Storage& storage) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_storage_.find(storage.unsafeGetStorageImpl());
  if (found == by_storage_.end()) return;
  for (const auto& promise : found->second) promise->is_broken_ = true;
}

void Promises::note_writes(std::span<const at::Tensor> inputs, std::span<const int> positions) {
  for (const int position : positions) note_write(inputs[position].storage());
}

bool promises_hold(std::span<const FrozenInput> frozen, std::span<const at::Tensor> inputs) {
  return std::ranges::all_of(
      frozen, [&](const FrozenInput& input) { return input.promise->holds_for(inputs[input.position]); });
}

}  // namespace fusee::driver
