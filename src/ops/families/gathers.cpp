// Operators that read at indices held in a tensor.
#include "ops/selection.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

Value embedding(const Site& site, Value weight, Value indices) {
  Selection rows(site.result().sizes, {0, axes(site.result().sizes).back()});
  rows.at.front() = unsqueeze(checked_index(indices, weight.size(0)), -1);
  return gather(weight, rows);
}

Value index_select(const Site& site, Value self, int64_t dim, Value index) {
  const Value x = with_a_dim(self);
  return reshape(gather(x, select_slices(x, dim, index)), site.result().sizes);
}

Value gather_elements(Value self, int64_t dim, Value index) {
  const Value x = with_a_dim(self);
  return reshape(gather(x, select_elements(x, dim, index)), index.sizes());
}

}  // namespace

void add_gathers(Table& table) {
  table.add("embedding", embedding);
  table.add("index.Tensor _unsafe_index.Tensor",
            [](Value x, const OptionalValues& indices) { return gather(x, select_advanced(x, indices)); });
  table.add("index_select", index_select);
  table.add("gather", gather_elements);
  table.add("take", [](Value x, Value index) { return gather(x, select_flat(x, index)); });
}

}  // namespace fusee::ops
