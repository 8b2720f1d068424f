#include "graph/type.h"

#include <ATen/core/TensorBase.h>

#include <algorithm>
#include <numeric>
#include <ranges>

namespace fusee::graph {

Type Type::of(const at::TensorBase& tensor) {
  return {tensor.scalar_type(), sym::constants(tensor.sizes()), sym::constants(tensor.strides()), tensor.device()};
}

Type Type::contiguous(c10::ScalarType dtype, sym::Exprs sizes) {
  std::vector<int> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  return dense(dtype, std::move(sizes), order);
}

Type Type::dense(c10::ScalarType dtype, sym::Exprs sizes, std::span<const int> order) {
  sym::Exprs strides(sizes.size());
  sym::Expr stride = 1;
  for (const int dim : std::views::reverse(order)) {
    strides[dim] = stride;
    stride = stride * (sizes[dim] == 0 ? 1 : sizes[dim]);
  }
  return {dtype, std::move(sizes), std::move(strides)};
}

sym::Expr Type::span() const {
  if (numel() == 0) return 0;
  sym::Expr last;
  for (int dim = 0; dim < rank(); ++dim) last = last + (sizes[dim] - 1) * strides[dim];
  return last + 1;
}

std::vector<int> Type::order() const {
  std::vector<int> dims(sizes.size());
  std::iota(dims.begin(), dims.end(), 0);
  std::ranges::stable_sort(dims, std::greater(), [&](int dim) { return strides[dim].estimate(); });
  return dims;
}

bool Type::is_constant() const {
  return std::ranges::all_of(sizes, &sym::Expr::is_constant) && std::ranges::all_of(strides, &sym::Expr::is_constant);
}

bool Type::is_native() const { return device.is_cpu() && native_dtype(dtype); }

std::optional<scalar::DType> native_dtype(c10::ScalarType dtype) {
  switch (dtype) {
    case c10::kBool: return scalar::DType::Bool;
    case c10::kByte: return scalar::DType::U8;
    case c10::kChar: return scalar::DType::I8;
    case c10::kShort: return scalar::DType::I16;
    case c10::kInt: return scalar::DType::I32;
    case c10::kLong: return scalar::DType::I64;
    case c10::kHalf: return scalar::DType::F16;
    case c10::kBFloat16: return scalar::DType::BF16;
    case c10::kFloat: return scalar::DType::F32;
    case c10::kDouble: return scalar::DType::F64;
    default: return std::nullopt;
  }
}

sym::Exprs axes(std::span<const sym::Expr> sizes) {
  sym::Exprs symbols;
  symbols.reserve(sizes.size());
  for (const sym::Expr& size : sizes) symbols.push_back(sym::Expr::index(static_cast<int>(symbols.size()), size));
  return symbols;
}

}  // namespace fusee::graph
