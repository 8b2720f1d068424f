// Matrix and vector products, and pairwise distances.
#include "sizes/broadcast.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

/// Of two matrices, or of two batches of them.
Exprs matrix_product(Site& site, const Tensor& a, const Tensor& b) {
  site.require_equal(a.size(-1), b.size(-2));
  site.require_equal(a.sizes_ending(2, {}), b.sizes_ending(2, {}));
  return a.sizes_with(-1, b.size(-1));
}

Exprs summed_products(Site& site, const Tensor& a, const Tensor& b) {
  const Exprs sizes = matrix_product(site, a, b);
  return {sizes.begin() + 1, sizes.end()};
}

Exprs vector_product(Site& site, const Tensor& a, const Tensor& vector) {
  site.require_equal(a.size(-1), vector.size(0));
  return a.sizes_ending(1, {});
}

template <Exprs (*kProduct)(Site&, const Tensor&, const Tensor&)>
Exprs added_to(Site& site, const Tensor& addend, const Tensor& a, const Tensor& b) {
  return expanded(site, addend, kProduct(site, a, b)).sizes;
}

Result add_outer_product(Site& site, const Tensor& addend, const Tensor& a, const Tensor& b) {
  return same_layout(site, expanded(site, addend, {a.size(0), b.size(0)}));
}

Results list_products(Site& site, const Tensors& a, const Tensors& b) {
  Results results;
  for (size_t i = 0; i < a.size(); ++i) results.emplace_back(matrix_product(site, a[i], b.at(i)));
  return results;
}

Exprs quantised_product(Site& site, const Tensor& x, const Tensor& codes, const Tensor& scales) {
  site.require_equal(scales.size(0), codes.size(0));
  return matrix_product(site, x, codes.transposed(0, 1));
}

Exprs cross_product(Site& site, const Tensor& a, const Tensor& b, int64_t dim) {
  site.require_equal(Exprs{a.size(dim), b.size(dim)}, Exprs{3, 3});
  return broadcast(site, a.sizes, b.sizes);
}

Exprs distances(Site& site, const Tensor& a, const Tensor& b) {
  site.require_equal(a.size(-1), b.size(-1));
  return broadcast(site, a.sizes_with(-1, 1), b.sizes_ending(2, {1, b.size(-2)}));
}

}  // namespace

void add_products(Table& table) {
  table.add("mm bmm _int_mm", matrix_product);
  table.add("mv dot vdot", vector_product);
  table.add("addmm baddbmm _addmm_activation", added_to<matrix_product>);
  table.add("addbmm", added_to<summed_products>);
  table.add("addmv", added_to<vector_product>);
  table.add("addr", add_outer_product);
  table.add("_weight_int8pack_mm", quantised_product);
  table.add("_foreach_mm", list_products);
  table.add("linalg_cross", cross_product);
  table.add("_cdist_forward _euclidean_dist", distances);
}

}  // namespace fusee::sizes
