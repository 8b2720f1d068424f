// Operators on jagged batches: sequences packed one after another, and the offsets at which they begin.
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

Exprs to_padded(Site& site, const Tensor& values, const Tensors& offsets, const Exprs& widths) {
  Exprs sizes = values.sizes_with(0, site.require_size(widths.front()));
  sizes.insert(sizes.begin(), site.require_size(offsets.front().numel() - 1));
  return sizes;
}

Exprs from_padded(Site& site, const Tensor& padded, const Tensors& offsets, const std::optional<Expr>& total) {
  site.require_at_most(offsets.front().numel() - 1, padded.size(0));
  Exprs sizes = padded.sizes_with(1, total ? site.require_size(*total) : site.datum(0, 0));
  sizes.erase(sizes.begin());
  return sizes;
}

/// It runs over head, position and feature, and has the heads of one position side by side.
Result packed(Exprs sizes) { return {std::move(sizes), {1, 0, 2}}; }

Results jagged_attention(Site& site, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& query_offsets,
                         const Tensor& key_offsets) {
  site.require_equal(k.sizes, q.sizes_with(1, k.size(1)));
  site.require_equal(v.sizes, k.sizes_with(2, v.size(2)));
  site.require_equal(query_offsets.sizes, key_offsets.sizes);
  return {packed(q.sizes_with(2, v.size(2))), q.sizes_ending(1, {})};
}

Results jagged_attention_backward(Site& site, const Tensor& q, const Tensor& k, const Tensor& v,
                                  const Tensor& query_offsets, const Tensor& key_offsets) {
  const Results forward = jagged_attention(site, q, k, v, query_offsets, key_offsets);
  for (const char* name : {"gradient", "result"}) site.require_equal(site.read<Tensor>(name).sizes, forward[0].sizes);
  site.require_equal(site.read<Tensor>("log_sum").sizes, forward[1].sizes);
  return {packed(q.sizes), packed(k.sizes), packed(v.sizes)};
}

}  // namespace

void add_jagged(Table& table) {
  table.add("_jagged_to_padded_dense_forward", to_padded);
  table.add("_padded_dense_to_jagged_forward", from_padded);
  table.add("fusee::jagged_attention", jagged_attention);
  table.add("fusee::jagged_attention_backward", jagged_attention_backward);
}

}  // namespace fusee::sizes
