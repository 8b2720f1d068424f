#include "store/tensors.h"

#include <c10/core/InferenceMode.h>

#include "runtime/guards.h"

namespace fusee::store {

bool is_plain(const at::Tensor& tensor) {
  constexpr c10::DispatchKeySet kCpu(c10::DispatchKey::CPU);
  const c10::DispatchKeySet usual = c10::getAutogradRelatedKeySetFromBackend(c10::BackendComponent::CPUBit) |
                                    c10::getAutocastRelatedKeySetFromBackend(c10::BackendComponent::CPUBit);
  return (tensor.key_set() | usual) == (kCpu | usual) && tensor.key_set().has_all(kCpu) &&
         !runtime::has_tangent(tensor);
}

bool lies_within(const runtime::Geometry& geometry, size_t bytes) {
  bool is_empty = false;
  bool overflows = false;
  int64_t count = 1;
  int64_t last = geometry.offset;
  for (size_t dim = 0; dim < geometry.sizes.size(); ++dim) {
    if (geometry.sizes[dim] < 0 || geometry.strides[dim] < 0) return false;
    is_empty |= geometry.sizes[dim] == 0;
    const int64_t size = std::max<int64_t>(geometry.sizes[dim], 1);
    int64_t reach = 0;
    overflows |= __builtin_mul_overflow(count, size, &count) ||
                 __builtin_mul_overflow(size - 1, geometry.strides[dim], &reach) ||
                 __builtin_add_overflow(last, reach, &last);
  }
  return geometry.offset >= 0 && !overflows && (is_empty || last < static_cast<int64_t>(bytes) / geometry.itemsize());
}

at::Tensor tensor_in(const c10::Storage& storage, const runtime::Geometry& geometry) {
  const c10::InferenceMode ordinary(false);
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), c10::scalarTypeToTypeMeta(geometry.dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(geometry.sizes, geometry.strides, geometry.offset);
  return tensor;
}

}  // namespace fusee::store
