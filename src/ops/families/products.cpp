// Matrix and vector products, and pairwise distances.
#include "ops/functions.h"
#include "ops/limits.h"
#include "ops/movement.h"
#include "ops/product.h"
#include "ops/reduce.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

/// `beta * self + alpha * product`. A `beta` of zero leaves self unread, NaNs and all.
Value blend(Value self, Value product, const Scalar& beta, const Scalar& alpha) {
  return beta == 0 ? scaled(product, alpha) : scaled(product, alpha) + scaled(self.widened(), beta);
}

Value add_matrix_product(Value self, Value a, Value b, const Scalar& beta, const Scalar& alpha) {
  // BLAS may or may not read the matrices then, which shows if they hold a NaN.
  decline_unless(fitting(alpha, self.dtype()) != 0);
  if (fitting(beta, self.dtype()) != 0 && alpha.is_always(1)) return matrix_product(a, b, scaled(self.widened(), beta));
  return blend(self, matrix_product(a, b), beta, alpha);
}

/// The sum over a batch of products is one product, of the batches laid side by side.
Value add_summed_products(Value self, Value a, Value b, const Scalar& beta, const Scalar& alpha) {
  const Expr depth = a.size(0) * a.size(2);
  return add_matrix_product(self, reshape(transpose(a, 0, 1), {a.size(1), depth}), reshape(b, {depth, b.size(2)}), beta,
                            alpha);
}

Value add_vector_product(Value self, Value matrix, Value vector, const Scalar& beta, const Scalar& alpha) {
  return reshape(add_matrix_product(unsqueeze(self, -1), matrix, unsqueeze(vector, 1), beta, alpha), {matrix.size(0)});
}

Value add_outer_product(const Site& site, Value self, Value a, Value b, const Scalar& beta, const Scalar& alpha) {
  return blend(self, scaled(unsqueeze(a, 1), fitting(alpha, site.promoted())) * b, fitting(beta, site.promoted()), 1);
}

/// The codes have a row for each column of the result, and so a scale.
Value quantised_product(Value x, Value codes, Value scales) {
  const Value wide = x.widened();
  return matrix_product(wide, transpose(codes, 0, 1).to(wide.dtype())) * scales.widened();
}

Value cross_product(Value a, Value b, int64_t dim) {
  const auto part = [&](Value x, int i) { return narrow(x, dim, i % 3, 1); };
  Values parts;
  for (int i = 0; i < 3; ++i) parts.push_back(part(a, i + 1) * part(b, i + 2) - part(a, i + 2) * part(b, i + 1));
  return parts.front().is_empty() ? a * b : cat(parts, dim);
}

Value distances(Value a, Value b, double order) {
  const Value differences = unsqueeze(a, -2) - unsqueeze(b, -3);
  const Dims last{differences.rank() - 1};
  return squeeze(norm(differences, order, last), last);
}

/// Eager expands the square to use a matrix product. For short points the differences are as fast, and more accurate.
Value euclidean_distances(Value a, Value b) {
  constexpr int64_t kMaxShortPoint = 16;
  if (a.size(-1).estimate() <= kMaxShortPoint) return distances(a, b, 2);
  const auto squared_lengths = [](Value x) { return sum(square(x), {x.rank() - 1}); };
  const Value lengths = squared_lengths(a) + transpose(squared_lengths(b), -1, -2);
  return sqrt(at_least(multiply_add(matrix_product(a, transpose(b, -1, -2)), -2, lengths), 0));
}

}  // namespace

void add_products(Table& table) {
  table.add("mm bmm", [](Value a, Value b) { return matrix_product(a, b); });
  table.add("addmm baddbmm", add_matrix_product);
  table.add("addbmm", add_summed_products);
  table.add("_weight_int8pack_mm", quantised_product);
  table.add("mv", [](Value a, Value vector) { return reshape(matrix_product(a, unsqueeze(vector, 1)), {a.size(0)}); });
  table.add("addmv", add_vector_product);
  table.add("dot vdot", [](Value a, Value b) { return reshape(sum(a.widened() * b.widened(), {0}), {}); });
  table.pointwise("addr", Promotion::Common, add_outer_product);
  table.pointwise("linalg_cross", Promotion::Common, cross_product);
  table.pointwise("_cdist_forward", Promotion::Common, distances);
  table.pointwise("_euclidean_dist", Promotion::Common, euclidean_distances);
}

}  // namespace fusee::ops
