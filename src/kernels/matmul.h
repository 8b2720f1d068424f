// Matrix products as register-tiled loop nests.
//
// The result, M by N, is cut into *tiles* that stay in registers while the depth K is summed over, and tiles are
// grouped into *blocks*. A block is one task. Its sums go to the stack, and from there, while they are in the first
// cache, through the *epilogue* to memory. There are two kinds of tile:
//
// - A *row tile* (row_tiles.cpp) has its lanes along N. Each step multiplies a few vectors of a row of b by one element
//   of each row of a, so a may lie anywhere: a convolution's is its image, read through a sliding window.
// - A *dot tile* (dot_tiles.cpp) has its lanes along K, and one accumulator for each element. It wants both operands
//   contiguous along K, which is how a linear layer keeps its weight, and then needs no packing at all.
//
// The blocking is that of Goto and van de Geijn, "Anatomy of High-Performance Matrix Multiplication" (2008).
#pragma once

#include <functional>

#include "loops/builder.h"
#include "loops/target.h"
#include "sym/scope.h"

namespace fusee::kernels {

struct Operand {
  /// Becomes the tag of the nest's buffer.
  int buffer = -1;
  /// Of an element, over the operand's axes: those of the batch, then its rows and its columns.
  sym::Expr address;
};

/// `a @ b`, in float32 or float64. The result has elements.
struct Matmul {
  scalar::DType dtype = scalar::DType::F32;
  /// Of the result.
  sym::Exprs sizes;
  sym::Expr depth;
  Operand a;
  Operand b;
  /// Stores what becomes of the sum at these coordinates. It may be run twice for one element, and must not write to
  /// anything that it or the product reads.
  std::function<void(loops::Builder&, const sym::Exprs& coordinates, loops::Ref sum)> epilogue;
};

/// `scope` is that of the parameters, if there are any.
loops::Nest build(const Matmul& matmul, const loops::Target& target, sym::Scope* scope);
/// In vector instructions.
double cost(const Matmul& matmul, const loops::Target& target);
/// A b that is laid out in advance is fastest as panels of this many columns, each contiguous and row by row.
int64_t panel_width(scalar::DType dtype, const loops::Target& target);
/// `width`, halved down to `lanes` for as long as it would leave much of the last panel empty.
int64_t fit_width(int64_t width, int64_t columns, int64_t lanes);

}  // namespace fusee::kernels
