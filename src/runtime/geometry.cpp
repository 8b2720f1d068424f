#include "runtime/geometry.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty_strided.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <ostream>
#include <span>
#include <vector>

namespace fusee::runtime {
namespace {

struct Axis {
  int64_t stride;
  int64_t size;
  auto operator<=>(const Axis&) const = default;
};

/// The dimensions that have more than one element.
std::vector<Axis> long_axes(const Layout& layout) {
  std::vector<Axis> axes;
  for (size_t dim = 0; dim < layout.sizes.size(); ++dim) {
    if (layout.sizes[dim] > 1) axes.push_back({layout.strides[dim], layout.sizes[dim]});
  }
  return axes;
}

int64_t span_of(c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  int64_t span = 1;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] == 0) return 0;
    span += (sizes[dim] - 1) * strides[dim];
  }
  return span;
}

template <typename Visit>
void walk(std::span<const Axis> axes, int64_t element, const Visit& visit) {
  if (axes.empty()) return visit(element);
  const int64_t steps = axes.front().stride == 0 ? 1 : axes.front().size;
  for (int64_t i = 0; i < steps; ++i) walk(axes.subspan(1), element + (i * axes.front().stride), visit);
}

/// Visits the position of each piece of `grain` bytes that `geometry` has within `range`, counted from its start.
template <typename Visit>
void for_each_piece(const Geometry& geometry, ByteRange range, int64_t grain, const Visit& visit) {
  const int64_t itemsize = geometry.itemsize();
  walk(long_axes(geometry), geometry.offset, [&](int64_t element) {
    for (int64_t byte = element * itemsize; byte < (element + 1) * itemsize; byte += grain) {
      if (range.begin <= byte && byte < range.end) visit((byte - range.begin) / grain);
    }
  });
}

}  // namespace

ByteRange ByteRange::hull(ByteRange other) const {
  if (empty() || other.empty()) return empty() ? other : *this;
  return {std::min(begin, other.begin), std::max(end, other.end)};
}

Geometry Geometry::of(const at::TensorBase& tensor) {
  Geometry geometry{{tensor.scalar_type(), tensor.device(), {}, {}}, tensor.storage_offset()};
  geometry.sizes.assign(tensor.sizes().begin(), tensor.sizes().end());
  geometry.strides.assign(tensor.strides().begin(), tensor.strides().end());
  return geometry;
}

Geometry Geometry::flat(const Layout& model, ByteRange bytes) {
  const auto itemsize = static_cast<int64_t>(c10::elementSize(model.dtype));
  const int64_t first = bytes.begin / itemsize;
  return {{model.dtype, model.device, {((bytes.end + itemsize - 1) / itemsize) - first}, {1}}, first};
}

int64_t Geometry::numel() const { return c10::multiply_integers(sizes); }

ByteRange Geometry::bytes() const { return {offset * itemsize(), (offset + span_of(sizes, strides)) * itemsize()}; }

bool Geometry::is_dense() const {
  const ByteRange range = bytes();
  return range.end - range.begin == numel() * itemsize() && !may_repeat();
}

bool Geometry::may_repeat() const {
  if (numel() == 0) return false;
  std::vector<Axis> axes = long_axes(*this);
  std::ranges::sort(axes);
  int64_t span = 1;
  for (const Axis& axis : axes) {
    if (axis.stride < span) return true;
    span += (axis.size - 1) * axis.stride;
  }
  return false;
}

bool Geometry::operator==(const Geometry& other) const {
  return dtype == other.dtype && device == other.device && sizes == other.sizes && strides == other.strides &&
         offset == other.offset;
}

std::ostream& operator<<(std::ostream& out, const Layout& layout) {
  return out << layout.dtype << c10::IntArrayRef(layout.sizes) << " with strides " << c10::IntArrayRef(layout.strides)
             << " on " << layout.device;
}

int64_t extent_of(const c10::TensorImpl& tensor) {
  return span_of(tensor.sizes(), tensor.strides()) * static_cast<int64_t>(tensor.dtype().itemsize());
}

bool share_memory(const Geometry& a, const Geometry& b) {
  if (!a.bytes().meets(b.bytes())) return false;
  const ByteRange common{std::max(a.bytes().begin, b.bytes().begin), std::min(a.bytes().end, b.bytes().end)};
  const int64_t grain = std::min(a.itemsize(), b.itemsize());
  std::vector<bool> in_a((common.end - common.begin) / grain);
  for_each_piece(a, common, grain, [&](int64_t piece) { in_a[piece] = true; });
  bool shared = false;
  for_each_piece(b, common, grain, [&](int64_t piece) { shared = shared || in_a[piece]; });
  return shared;
}

at::Tensor alias(const at::Tensor& source, const Layout& layout, int64_t offset, c10::DispatchKeySet keys) {
  at::Tensor result = at::detail::make_tensor<c10::TensorImpl>(
      c10::TensorImpl::VIEW, c10::Storage(source.unsafeGetTensorImpl()->unsafe_storage()), keys,
      c10::scalarTypeToTypeMeta(layout.dtype));
  result.unsafeGetTensorImpl()->set_sizes_and_strides(layout.sizes, layout.strides, offset);
  return result;
}

at::Tensor empty_as(const Layout& layout) {
  return at::empty_strided(layout.sizes, layout.strides, at::dtype(layout.dtype).device(layout.device));
}

at::Tensor copy_as(const at::Tensor& source, const Layout& layout) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  at::Tensor copy = empty_as(layout);
  at::Tensor to = copy;
  at::Tensor from = source;
  // copy_ rejects a destination that is expanded.
  for (int64_t dim = 0; dim < copy.dim(); ++dim) {
    if (copy.stride(dim) != 0 || copy.size(dim) < 2) continue;
    to = to.narrow(dim, 0, 1);
    from = from.narrow(dim, 0, 1);
  }
  to.copy_(from);
  return copy;
}

}  // namespace fusee::runtime
