// Matrix products as register-tiled loop nests.
//
// The result, M by N, is cut into *tiles* that stay in registers while the depth K is summed over, and tiles are
// grouped into *blocks* whose part of b stays in the L2 cache. A block is one task. There are two kinds of tile:
//
// - A *row tile* has its lanes along N. Each step multiplies a few vectors of a row of b by one element of each row of
//   a. It wants b contiguous along N; where it is not, or is reused often, its columns are first packed on the stack.
// - A *dot tile* has its lanes along K, and one accumulator for each element. It wants both operands contiguous along
//   K, which is how a linear layer keeps its weight, and then needs no packing at all.
//
// A tile that would reach past the edge is moved back to overlap its neighbour, so that one body serves all.
// Where the extent may be less than a tile, its spare rows repeat the last one, and its spare lanes are off.
#pragma once

#include <optional>

#include "loops/nest.h"
#include "loops/target.h"
#include "sym/scope.h"

namespace fusee::kernels {

struct Strided {
  /// Becomes the tag of the nest's buffer.
  int buffer = -1;
  sym::Expr offset;
  /// For the batch dimensions, then rows and columns. Zero where it is broadcast.
  sym::Exprs strides;
};

/// result = a @ b + addend, in float32 or float64. The result has elements, and overlaps no operand.
struct Matmul {
  scalar::DType dtype = scalar::DType::F32;
  /// Of the result.
  sym::Exprs sizes;
  sym::Expr depth;
  Strided a;
  Strided b;
  Strided result;
  std::optional<Strided> addend;
};

/// `scope` is that of the parameters, if there are any.
loops::Nest build(const Matmul& matmul, const loops::Target& target, sym::Scope* scope);

/// In vector instructions.
double cost(const Matmul& matmul, const loops::Target& target);

}  // namespace fusee::kernels
