// Softmax, its relatives and their gradients.
#include "ops/layers.h"
#include "ops/reduce.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

Value log_softmax(Value self, int64_t dim) {
  const Value x = self.widened();
  const Dims dims = dims_of(x, dim);
  const Value shifted = x - reduce(Op::Max, x, dims);
  return shifted - log(sum(exp(shifted), dims));
}

/// A row that is masked out entirely gives zeros, not NaN.
Value safe_softmax(const Site& site, Value self, int64_t dim) {
  const Value x = self.to(site.result().dtype).widened();
  return where(reduce(Op::Max, x, dims_of(x, dim)) == -kInfinity, 0, softmax(x, dim));
}

Value softmax_backward(Value grad, Value y, int64_t dim) { return (grad - sum(grad * y, dims_of(y, dim))) * y; }

Value log_softmax_backward(Value grad, Value y, int64_t dim) { return grad - exp(y) * sum(grad, dims_of(y, dim)); }

}  // namespace

Value softmax(Value self, int64_t dim) {
  const Value x = self.widened();
  const Dims dims = dims_of(x, dim);
  const Value weights = exp(x - reduce(Op::Max, x, dims));
  return weights * (1 / sum(weights, dims));
}

void add_softmaxes(Table& table) {
  table.add("_softmax", softmax);
  table.add("_log_softmax", log_softmax);
  table.add("_safe_softmax", safe_softmax);
  table.pointwise("_softmax_backward_data", Promotion::Common, softmax_backward);
  table.pointwise("_log_softmax_backward_data", Promotion::Common, log_softmax_backward);
}

}  // namespace fusee::ops
