#include "ops/product.h"

#include <ATen/cpu/Utils.h>

#include <algorithm>
#include <numeric>

#include "ops/functions.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "sym/algebra.h"

namespace fusee::ops {
namespace {

/// Too small for register tiles. Written out, it fuses with its neighbours.
bool is_tiny(Value a, Value b) {
  if (a.is_empty() || b.is_empty()) return true;
  const Expr depth = a.size(-1);
  return depth.is_constant() && (depth.value() <= 4 || (depth.value() <= 8 && b.size(-1).estimate() <= 8));
}

/// ATen multiplies a batch of tiny matrices in a plain loop, and others with fused multiply-adds. BLAS's order for one
/// tiny matrix changes with its shape and cannot be matched, so that is rounded only once, which no order beats.
Value chain_of_products(Value a, Value b, std::optional<Value> c) {
  constexpr int64_t kPlainLoopBelow = 400;
  const bool is_small = (a.size(-2) * a.size(-1) * b.size(-1)).estimate() < kPlainLoopBelow;
  const ScalarType dtype = a.widened().dtype();
  const ScalarType wide = is_small && a.rank() == 2 ? ScalarType::Double : dtype;
  const auto column = [&](int64_t k) { return narrow(a, -1, k, 1).to(wide); };
  const auto row = [&](int64_t k) { return narrow(b, -2, k, 1).to(wide); };
  Value sum = column(0) * row(0);
  for (int64_t k = 1; k < a.size(-1).value(); ++k) {
    sum = is_small ? sum + column(k) * row(k) : multiply_add(column(k), row(k), sum);
  }
  return (c ? sum + c->to(wide) : sum).to(dtype);
}

/// ATen's products in half types take microseconds to start. Then they are the faster only with instructions of their
/// own.
bool is_faster_in_aten(Value a, Value b) {
  constexpr int64_t kMinWork = 1 << 21;
  constexpr int64_t kMinRows = 8;
  static const auto capabilities = at::cpu::get_cpu_capabilities();
  const auto has = [](const char* name) { return capabilities.contains(name) && capabilities.at(name).toBool(); };
  const bool has_instructions = a.dtype() == c10::kBFloat16 ? has("avx512_bf16") || has("bf16") : has("amx_fp16");
  return has_instructions && a.size(-2).estimate() >= kMinRows && (a.numel() * b.size(-1)).estimate() >= kMinWork;
}

Value sum_of_parts(Value a, Value b, int64_t parts) {
  const Expr depth = sym::floor_div(a.size(1), parts);
  const Value left = transpose(reshape(a, {a.size(0), parts, depth}), 0, 1);
  return squeeze(sum(matmul(left, reshape(b, {parts, depth, b.size(1)}), std::nullopt), {0}), Dims{0});
}

Value tiled_product(Value a, Value b, std::optional<Value> c) {
  // A layer's weight gradient: the rows of the batch are the depth. Wider ones have tiles enough for all threads.
  constexpr int64_t kMaxSplitWidth = 64;
  const auto is_narrow = [](const Expr& size) { return size.bounds().hi <= kMaxSplitWidth; };
  const bool may_split = a.rank() == 2 && is_narrow(a.size(0)) && is_narrow(b.size(1)) && b.type().strides[0] != 1;
  const int64_t parts = may_split ? parts_of_depth(a.size(0) * b.size(1), a.size(1), a.size(1)) : 1;
  if (parts == 1) return matmul(a, b, c);
  return c ? sum_of_parts(a, b, parts) + *c : sum_of_parts(a, b, parts);
}

}  // namespace

Value matrix_product(Value a, Value b, std::optional<Value> c) {
  if (a.is_float() && !is_tiny(a, b)) {
    decline_unless(!a.is_half() || !is_faster_in_aten(a, b));
    return tiled_product(a.widened(), b.widened(), c);
  }
  if (a.is_float() && !a.is_empty() && !b.is_empty()) return chain_of_products(a, b, c);
  const Dims depth{a.rank() - 1};
  const Value product = squeeze(sum(unsqueeze(a.widened(), -1) * unsqueeze(b.widened(), -3), depth), depth);
  return c ? product + *c : product;
}

int64_t parts_of_depth(const Expr& results, const Expr& depth, const Expr& divisible) {
  // So few partial results are summed by whoever reads them, with no kernel of their own.
  constexpr int64_t kMaxParts = 8;
  constexpr int64_t kMinPartDepth = 256;
  constexpr int64_t kMinPartWork = 1 << 17;
  constexpr int64_t kMaxPartialResults = 1 << 16;
  const int64_t most = std::min({depth.estimate() / kMinPartDepth, (depth * results).estimate() / kMinPartWork,
                                 kMaxPartialResults / results.estimate()});
  int64_t parts = std::gcd(sym::content(divisible), kMaxParts);
  while (parts > std::max<int64_t>(most, 1)) parts /= 2;
  return parts;
}

}  // namespace fusee::ops
