// The sizes of the tiles, chunks and blocks of attention. For the files of this folder only.
#pragma once

#include "kernels/attention.h"
#include "kernels/cut.h"

namespace fusee::kernels {

/// A key or a value, as a row of a product's right operand.
struct PackedRow {
  int64_t length = 1;
  /// The columns of a tile of that product, which are whole vectors.
  int64_t tile = 1;
  /// The length, made a multiple of `tile`.
  int64_t pitch = 1;
};

struct AttentionPlan {
  static AttentionPlan forward(const Attention& attention, const loops::Target& target, sym::Scope* scope);
  static AttentionPlan backward(const Attention& attention, int64_t group, const loops::Target& target);

  int64_t lanes;
  /// This many neighbours in the last dimension of the batch run as one. Row r is query `r / group` of `r % group`.
  int64_t group;
  Cut rows;
  bool threaded;

  bool packs_keys = true;
  bool packs_values = true;
  /// The columns of a tile of scores, which are whole vectors.
  int64_t key_tile = 1;
  /// A multiple of `key_tile`.
  int64_t chunk = 1;
  PackedRow key_row;
  PackedRow value_row;
  /// The rows of a tile of the gradient of k or v: a power of two.
  int64_t gradient_tile = 1;

 private:
  AttentionPlan(const Attention& attention, int64_t heads, const sym::Expr& queries, const loops::Target& target);
};

}  // namespace fusee::kernels
