// Operators that read at indices held in a tensor, and those that search for them.
#include "ops/layers.h"
#include "ops/reduce.h"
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

/// Enough for a binary search of a row. Further steps change nothing, so one program serves lengths of 16 to 1.
int search_steps(const Scalar& length) {
  int steps = 0;
  while (length >= int64_t{1} << steps) steps += length.is_constant() ? 1 : 4;
  return steps;
}

Value is_among(Value given_elements, Value given_candidates, bool /*assume_unique*/, bool invert) {
  // Past this, eager's sort beats comparing every pair.
  constexpr int64_t kMaxCandidates = 256;
  const auto [elements, candidates] = promoted(given_elements, given_candidates);
  decline_unless(Scalar(candidates.graph(), candidates.numel()) <= kMaxCandidates);
  const Dims last{elements.rank()};
  const Value found = squeeze(reduce(Op::Max, unsqueeze(elements, -1) == along(candidates, 0, 1), last), last);
  return invert ? ~found : found;
}

void add_searches(Table& table) {
  table.add("bucketize.Tensor", [](Value values, Value boundaries, bool /*out_int32*/, bool right) {
    return search_sorted(boundaries, values, right);
  });
  table.add("searchsorted.Tensor", [](Value sorted, Value values, bool /*out_int32*/, bool right,
                                      const std::optional<std::string>& side, std::optional<Value> sorter) {
    if (sorter) sorted = gather_elements(sorted, -1, *sorter);
    return search_sorted(sorted, values, side ? *side == "right" : right);
  });
  table.add("isin.Tensor_Tensor", is_among);
}

}  // namespace

Value search_sorted(Value given_sorted, Value given_values, bool from_the_right) {
  const auto [sorted, values] = promoted(given_sorted, given_values);
  Value low = full(values.graph(), graph::Type::contiguous(c10::kLong, values.sizes()), 0);
  Value high = low + sorted.size(-1);
  Selection probe(values.sizes(), sorted.rank() == 1 ? Exprs(1) : axes(values.sizes()));
  for (int steps = search_steps({sorted.graph(), sorted.size(-1)}); steps > 0; --steps) {
    const Value middle = apply(Op::Shr, {low + high, 1});
    probe.at.back() = middle;
    const Value entry = gather(sorted, probe);
    const Value goes_up = (low < high) & ~(from_the_right ? entry > values : entry >= values);
    low = where(goes_up, middle + 1, low);
    high = where(goes_up, high, middle);
  }
  return low;
}

void add_gathers(Table& table) {
  add_searches(table);
  table.add("embedding", embedding);
  table.add("index.Tensor _unsafe_index.Tensor",
            [](Value x, const OptionalValues& indices) { return gather(x, select_advanced(x, indices)); });
  table.add("index_select", index_select);
  table.add("gather", gather_elements);
  table.add("take", [](Value x, Value index) { return gather(x, select_flat(x, index)); });
}

}  // namespace fusee::ops
