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
// A b that has a *decoder* is computed from its codes wherever it would be loaded: in a tile, or while it is packed.
//
// The blocking is that of Goto and van de Geijn, "Anatomy of High-Performance Matrix Multiplication" (2008).
#pragma once

#include <functional>
#include <optional>
#include <vector>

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

/// Computes the elements of a b whose memory holds narrower *codes*, as a quantised weight's does.
struct Decoder {
  /// Of the codes.
  scalar::DType dtype = scalar::DType::I8;
  /// How many rows share a scale, or whatever else is loaded beside a code. Zero if all do.
  int64_t group = 0;
  std::function<loops::Ref(loops::Builder&, const sym::Exprs& coordinates)> element;
};

/// `a @ b`, in float32 or float64. The result has elements.
struct Matmul {
  scalar::DType dtype = scalar::DType::F32;
  /// Of the result.
  sym::Exprs sizes;
  sym::Expr depth;
  Operand a;
  Operand b;
  std::optional<Decoder> decoder;
  /// Stores what becomes of the sum at these coordinates. It must not write to anything that the product reads.
  std::function<void(loops::Builder&, const sym::Exprs& coordinates, loops::Ref sum)> epilogue;
  /// Whether the epilogue may be run twice for one element, which saves the code for the edges.
  bool may_repeat = true;
  /// In vector instructions for each vector.
  double epilogue_cost = 0;
};

/// `scope` is that of the parameters, if there are any.
loops::Nest build(const Matmul& matmul, const loops::Target& target, sym::Scope* scope);
/// In vector instructions.
double cost(const Matmul& matmul, const loops::Target& target);
/// The numbers by which an address divides one of its axes, rising.
std::vector<int64_t> periods_of(const sym::Expr& address, int axis);
/// A b that is laid out in advance is fastest as panels of this many columns, each contiguous and row by row.
int64_t panel_width(scalar::DType dtype, const loops::Target& target);
/// `width`, halved down to `lanes` for as long as it would leave much of the last panel empty.
int64_t fit_width(int64_t width, int64_t columns, int64_t lanes);

}  // namespace fusee::kernels
