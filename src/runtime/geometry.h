// Where a tensor's elements lie in its storage.
#pragma once

#include <iosfwd>

#include "runtime/tensors.h"

namespace fusee::runtime {

/// A half-open range of bytes.
struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;

  bool empty() const { return begin >= end; }
  bool contains(ByteRange other) const { return other.empty() || (begin <= other.begin && other.end <= end); }
  bool meets(ByteRange other) const { return std::max(begin, other.begin) < std::min(end, other.end); }
  /// The smallest range that holds both.
  ByteRange hull(ByteRange other) const;
};

struct Geometry : Layout {
  /// Of the first element, counted in elements.
  int64_t offset = 0;

  static Geometry of(const at::TensorBase& tensor);
  /// One dimension of elements like those of `model`, over at least `bytes`.
  static Geometry flat(const Layout& model, ByteRange bytes);

  int64_t itemsize() const { return static_cast<int64_t>(c10::elementSize(dtype)); }
  int64_t numel() const;
  /// From the first element to the last, gaps included.
  ByteRange bytes() const;
  /// Whether it has neither gaps nor repeats.
  bool is_dense() const;
  /// False only if no two of its elements share memory.
  bool may_repeat() const;

  bool operator==(const Geometry& other) const;
};

std::ostream& operator<<(std::ostream& out, const Layout& layout);

/// Whether any byte of one storage is in both. Exact, so it may take time in proportion to their sizes.
bool share_memory(const Geometry& a, const Geometry& b);

inline bool has_shape(const c10::TensorImpl& tensor, const Layout& layout) {
  // Not ArrayRef's ==, which calls memcmp: that costs more than comparing a few numbers.
  const auto same = [](c10::IntArrayRef a, c10::IntArrayRef b) {
    return std::ranges::mismatch(a, b).in1 == a.end() && a.size() == b.size();
  };
  return same(tensor.sizes(), layout.sizes) && same(tensor.strides(), layout.strides);
}

/// The bytes from its first element to its last, gaps included.
int64_t extent_of(const c10::TensorImpl& tensor);

/// Whether its storage has `bytes` from its first element on. Storage can be shrunk under a tensor.
inline bool has_room(const c10::TensorImpl& tensor, int64_t bytes) {
  const int64_t start = tensor.storage_offset() * static_cast<int64_t>(tensor.dtype().itemsize());
  return bytes == 0 || tensor.unsafe_storage().nbytes() >= static_cast<size_t>(start + bytes);
}

/// A new tensor on the storage of `source`, made past the dispatcher: autograd does not know that they are related.
at::Tensor alias(const at::Tensor& source, const Layout& layout, int64_t offset, c10::DispatchKeySet keys);
inline at::Tensor alias(const at::Tensor& source, const Geometry& geometry) {
  return alias(source, geometry, geometry.offset, source.key_set());
}

/// Uninitialised.
at::Tensor empty_as(const Layout& layout);

/// The values of `source` in fresh memory. Autograd does not see the copy.
at::Tensor copy_as(const at::Tensor& source, const Layout& layout);

}  // namespace fusee::runtime
