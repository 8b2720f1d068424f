#include "trace/placement.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace fusee::tracing {
namespace {

/// The stride that the next dimension of a dense tensor has. ATen counts a size of zero as one there; the two ways
/// differ only for a tensor with no elements.
class DenseStride {
 public:
  bool matches(const sym::Expr& stride) const { return stride == plain_ || stride == padded_; }
  const sym::Expr& padded() const { return padded_; }
  void pass(const sym::Expr& size) {
    plain_ = plain_ * size;
    padded_ = padded_ * sym::max(size, 1);
  }

 private:
  sym::Expr plain_ = 1;
  sym::Expr padded_ = 1;
};

std::vector<int> dims_not_of_size_one(const graph::Type& type) {
  std::vector<int> dims;
  for (int dim = 0; dim < type.rank(); ++dim) {
    if (type.sizes[dim] != 1) dims.push_back(dim);
  }
  return dims;
}

}  // namespace

graph::Placed placed_of(const runtime::Geometry& geometry) {
  const auto exprs = [](const auto& numbers) { return sym::constants({numbers.data(), numbers.size()}); };
  return {{geometry.dtype, exprs(geometry.sizes), exprs(geometry.strides), geometry.device}, geometry.offset};
}

graph::Placed resolve(const sym::Scope& scope, graph::Placed placed) {
  for (sym::Expr& size : placed.sizes) size = scope.resolve(size);
  for (sym::Expr& stride : placed.strides) stride = scope.resolve(stride);
  placed.offset = scope.resolve(placed.offset);
  return placed;
}

void pin(sym::Scope& scope, const graph::Placed& placed) {
  for (const sym::Expr& size : placed.sizes) scope.pin(size);
  for (const sym::Expr& stride : placed.strides) scope.pin(stride);
  scope.pin(placed.offset);
}

bool is_dense(const graph::Type& type) {
  std::vector<int> rest = dims_not_of_size_one(type);
  for (DenseStride expected; !rest.empty();) {
    const auto next = std::ranges::find_if(rest, [&](int dim) { return expected.matches(type.strides[dim]); });
    if (next == rest.end()) return false;
    expected.pass(type.sizes[*next]);
    rest.erase(next);
  }
  return true;
}

bool is_dense(const graph::Type& type, std::span<const int> order) {
  DenseStride expected;
  for (const int dim : std::views::reverse(order)) {
    if (type.sizes[dim] != 1 && !expected.matches(type.strides[dim])) return false;
    expected.pass(type.sizes[dim]);
  }
  return true;
}

bool is_row_major(const graph::Type& type) {
  std::vector<int> order(type.sizes.size());
  std::iota(order.begin(), order.end(), 0);
  return is_dense(type, order);
}

sym::Exprs strides_even_if_empty(const graph::Type& type) {
  sym::Exprs strides = type.strides;
  DenseStride expected;
  for (int dim = type.rank(); dim-- > 0; expected.pass(type.sizes[dim])) {
    if (expected.matches(strides[dim])) strides[dim] = expected.padded();
  }
  return strides;
}

bool walk_alike(const graph::Placed& a, const graph::Placed& b) {
  const auto same_axis = [&](int x, int y) { return a.sizes[x] == b.sizes[y] && a.strides[x] == b.strides[y]; };
  return a.dtype == b.dtype && a.offset == b.offset &&
         std::ranges::equal(dims_not_of_size_one(a), dims_not_of_size_one(b), same_axis);
}

}  // namespace fusee::tracing
