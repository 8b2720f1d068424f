#include "ops/selection.h"

#include <ranges>

#include "ops/broadcast.h"

namespace fusee::ops {

Value checked_index(Value index, const Expr& extent, Negative negative) {
  decline_unless(index.dtype() == c10::kLong || index.dtype() == c10::kInt);
  const Value wide = index.to(c10::kLong);
  const Value at = negative == Negative::CountsFromTheEnd ? where(wide < 0, wide + extent, wide) : wide;
  require((at >= 0) & (at < extent));
  return at;
}

Selection select_advanced(Value x, const OptionalValues& indices) {
  std::vector<int> indexed;
  Exprs block;
  for (int dim = 0; dim < std::ssize(indices); ++dim) {
    if (const std::optional<Value>& index = indices[dim]) {
      indexed.push_back(dim);
      block = broadcast(x.graph(), block, index->sizes());
    }
  }
  decline_unless(!indexed.empty() && indexed.back() < x.rank());
  // The indices' dimensions stand where the indexed ones stood if those are adjacent, and in front if they are not.
  const int start = indexed.back() - indexed.front() < std::ssize(indexed) ? indexed.front() : 0;

  Exprs sizes = x.sizes();
  for (const int dim : std::views::reverse(indexed)) sizes.erase(sizes.begin() + dim);
  const auto following = std::ssize(sizes) - start;
  sizes.insert(sizes.begin() + start, block.begin(), block.end());
  Exprs whole = axes(sizes);
  whole.erase(whole.begin() + start, whole.end() - following);

  Selection selection(std::move(sizes), whole);
  for (const int dim : indexed) {
    const Value index = checked_index(indices[dim].value(), x.size(dim), Negative::CountsFromTheEnd);
    Exprs aligned = index.sizes();
    aligned.insert(aligned.end(), following, 1);
    selection.at.insert(selection.at.begin() + dim, reshape(index, aligned));
  }
  return selection;
}

Selection select_slices(Value x, int64_t dim, Value index, Negative negative) {
  Exprs sizes = x.sizes();
  sizes[x.wrap(dim)] = index.numel();
  Selection selection(sizes, axes(sizes));
  selection.at[x.wrap(dim)] = along(checked_index(index, x.size(dim), negative), x.wrap(dim), x.rank());
  return selection;
}

Selection select_elements(Value x, int64_t dim, Value index) {
  const Exprs sizes = with_a_dim(index).sizes();
  Selection selection(sizes, axes(sizes));
  if (!index.is_empty()) selection.at[x.wrap(dim)] = checked_index(index, x.size(dim));
  selection.at.resize(x.rank());  // An empty index may have any rank.
  return selection;
}

Selection select_flat(Value x, Value index) {
  Selection selection(index.sizes(), Exprs(x.rank()));
  Value rest = checked_index(index, x.numel(), Negative::CountsFromTheEnd);
  for (int dim = x.rank() - 1; dim > 0; --dim) {
    selection.at[dim] = apply(Op::Rem, {rest, x.size(dim)});
    rest = rest / x.size(dim);
  }
  if (x.rank() > 0) selection.at.front() = rest;
  return selection;
}

}  // namespace fusee::ops
