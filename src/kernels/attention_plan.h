// The sizes of the tiles, chunks and blocks of attention. For the files of this folder only.
#pragma once

#include "kernels/attention.h"
#include "kernels/cut.h"

namespace fusee::kernels {

struct AttentionPlan {
  AttentionPlan(const Attention& attention, const loops::Target& target, sym::Scope* scope);

  int64_t lanes;
  /// This many neighbours in the last dimension of the batch run as one. Row r is query `r / group` of `r % group`.
  int64_t group;
  Cut rows;
  bool threaded;

  bool packs_keys = true;
  bool packs_values = true;
  /// The columns of a tile of scores, and of a tile of the result. Both are whole vectors.
  int64_t key_tile = 1;
  int64_t value_tile = 1;
  /// A multiple of `key_tile`.
  int64_t chunk = 1;
  /// The width of the values, made a multiple of `value_tile`.
  int64_t padded_width = 1;
};

}  // namespace fusee::kernels
