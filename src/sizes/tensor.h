// What a size rule takes and gives.
#pragma once

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "graph/type.h"

namespace fusee::sizes {

using sym::Expr;
using sym::Exprs;
using Ints = std::vector<int64_t>;
/// Dimensions, from the slowest in memory to the fastest.
using Order = std::vector<int>;

/// Gives up on a call that is not as its rule expects. Its operands and arguments are then pinned.
inline void pin_unless(bool condition, const char* reason = "its rule does not cover this case") {
  if (!condition) throw std::runtime_error(reason);
}

/// A dimension counted from the front. As in eager, a scalar accepts those of a vector.
inline int wrap_dim(int64_t dim, int rank) {
  const int count = std::max(rank, 1);
  pin_unless(-count <= dim && dim < count);
  return static_cast<int>(dim < 0 ? dim + count : dim);
}

inline bool selects_by_mask(const graph::Type& index) { return index.dtype == c10::kBool || index.dtype == c10::kByte; }

struct Tensor : graph::Placed {
  int wrap(int64_t dim) const { return wrap_dim(dim, rank()); }
  Expr size(int64_t dim) const { return sizes.empty() ? 1 : sizes[wrap(dim)]; }
  Expr stride(int64_t dim) const { return sizes.empty() ? 1 : strides[wrap(dim)]; }

  /// Its sizes, with another one at `dim`.
  Exprs sizes_with(int64_t dim, Expr size) const {
    Exprs changed = sizes;
    if (!changed.empty()) changed[wrap(dim)] = std::move(size);
    return changed;
  }
  /// Its sizes, with `last` in place of the last `count`.
  Exprs sizes_ending(size_t count, const Exprs& last) const {
    pin_unless(count <= sizes.size());
    Exprs changed(sizes.begin(), sizes.end() - count);
    changed.insert(changed.end(), last.begin(), last.end());
    return changed;
  }

  /// For each dimension, whether it is among `dims`.
  std::vector<bool> named(const Ints& dims) const {
    std::vector<bool> is_named(std::max(rank(), 1));
    for (const int64_t dim : dims) is_named[wrap(dim)] = true;
    return is_named;
  }

  Tensor transposed(int64_t a, int64_t b) const {
    Tensor view = *this;
    if (rank() == 0) return view;
    std::swap(view.sizes[wrap(a)], view.sizes[wrap(b)]);
    std::swap(view.strides[wrap(a)], view.strides[wrap(b)]);
    return view;
  }

  void insert(int dim, Expr size, Expr stride) {
    sizes.insert(sizes.begin() + dim, std::move(size));
    strides.insert(strides.begin() + dim, std::move(stride));
  }
  void erase(int dim) {
    sizes.erase(sizes.begin() + dim);
    strides.erase(strides.begin() + dim);
  }
};

using Tensors = std::vector<Tensor>;
using OptionalTensor = std::optional<Tensor>;
using OptionalTensors = std::vector<OptionalTensor>;

struct Result {
  // NOLINTBEGIN(google-explicit-constructor): a rule returns sizes or a view as they stand.
  /// Fresh and dense, in the order that eager picks where no size is zero or one. No order is row-major.
  Result(Exprs sizes, Order order = {}) : sizes(std::move(sizes)), order(std::move(order)) {}
  Result(const Tensor& view) : sizes(view.sizes), strides(view.strides), offset(view.offset) {}
  // NOLINTEND(google-explicit-constructor)

  Exprs sizes;
  Order order;
  std::optional<Exprs> strides;
  Expr offset;
};

using Results = std::vector<Result>;

}  // namespace fusee::sizes
