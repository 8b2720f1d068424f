// What the graph knows of a tensor.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <optional>

#include "scalar/dtype.h"
#include "sym/expr.h"

namespace at {
class TensorBase;
}

namespace fusee::graph {

struct Type {
  c10::ScalarType dtype = c10::ScalarType::Float;
  sym::Exprs sizes;
  /// The layout that views, ATen and the caller see: eager's. The scheduler may keep the value otherwise, or nowhere.
  sym::Exprs strides;
  c10::Device device = c10::kCPU;

  static Type of(const at::TensorBase& tensor);
  static Type contiguous(c10::ScalarType dtype, sym::Exprs sizes);
  /// Without gaps or overlap, with `order` naming the dimensions from the slowest to the fastest.
  static Type dense(c10::ScalarType dtype, sym::Exprs sizes, std::span<const int> order);

  int rank() const { return static_cast<int>(sizes.size()); }
  sym::Expr numel() const { return sym::product(sizes); }
  /// The number of elements from the first to the last, gaps included.
  sym::Expr span() const;
  /// The dimensions from the largest stride to the smallest; equal ones keep their order.
  std::vector<int> order() const;
  /// Whether no size and no stride has a parameter.
  bool is_constant() const;
  /// Whether generated code can read and write it.
  bool is_native() const;

  bool operator==(const Type&) const = default;
};

std::optional<scalar::DType> native_dtype(c10::ScalarType dtype);

/// One index symbol per dimension, with the dimension as its id.
sym::Exprs axes(std::span<const sym::Expr> sizes);

/// A tensor within a storage: `offset` is that of its first element, counted in elements.
struct Placed : Type {
  sym::Expr offset;

  bool operator==(const Placed&) const = default;
};

}  // namespace fusee::graph
