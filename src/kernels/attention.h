// Attention as one loop nest, whose scores never leave the first cache.
//
// A task takes a *block* of rows, which are the queries of the heads that share their keys. It goes through the keys in
// *chunks*, and packs each on the stack. For each *tile* of a few rows it then multiplies the queries by the keys,
// turns those scores into weights, and multiplies the weights by the values. The lanes run along the keys, as masks
// do, and then along the result. A few rows (a step of decoding) do not pay for packing, and read everything in place.
// In a jagged batch a task takes one sequence, with all its blocks.
//
// The softmax is *online*: a row keeps the greatest of its scores so far, and what it has summed is scaled down when
// that grows. See Milakov and Gimelshein, "Online normalizer calculation for softmax" (2018), and Dao,
// "FlashAttention-2" (2023).
#pragma once

#include <optional>

#include "kernels/matmul.h"

namespace fusee::kernels {

/// The operands that graph/attention.h describes. There are queries and keys, with elements.
struct Attention {
  /// Its elements are converted as they are read.
  struct Input : Operand {
    scalar::DType dtype = scalar::DType::F32;
  };
  /// Makes the element of an operand at some coordinates.
  using Reader = std::function<loops::Ref(loops::Builder&, const sym::Exprs& coordinates)>;
  /// Whatever the offsets are, the kernel stays within its operands.
  struct Sequences {
    sym::Expr count;
    Reader query_offset;
    Reader key_offset;
  };

  scalar::DType dtype = scalar::DType::F32;
  sym::Exprs batch;
  sym::Expr queries;
  sym::Expr keys;
  /// The length of a query and of a key, and that of a value.
  int64_t depth = 1;
  int64_t width = 1;
  Input q;
  Input k;
  Input v;
  /// Over the axes of q.
  sym::Expr last_key;
  std::optional<Sequences> sequences;
  /// What becomes of the product of a query and a key, at these coordinates among the scores.
  std::function<loops::Ref(loops::Builder&, const sym::Exprs& coordinates, loops::Ref product)> score;
};

/// Each part may be absent.
struct AttentionResults {
  decltype(Matmul::epilogue) result;
  std::optional<Operand> log_sum;
  /// Of each key, in a row whose scores are all -inf.
  double masked_weight = 0;
};

/// `scope` is that of the parameters, if there are any.
loops::Nest build(const Attention& attention, const AttentionResults& results, const loops::Target& target,
                  sym::Scope* scope);
/// In vector instructions.
double cost(const Attention& attention, const loops::Target& target);

}  // namespace fusee::kernels
