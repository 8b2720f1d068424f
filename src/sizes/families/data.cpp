// Operators whose sizes depend on data, and those that tell the caller about data.
#include "sizes/broadcast.h"
#include "sizes/layout.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

Exprs counted(Site& site) { return {site.datum(0, 0)}; }

Result nonzero(Site& site, const Tensor& x) { return {{site.datum(0, 0), x.rank()}, {1, 0}}; }

Exprs masked_select(Site& site, const Tensor& x, const Tensor& mask) {
  broadcast(site, x.sizes, mask.sizes);
  return counted(site);
}

Exprs repeat_interleave(Site& site, const Tensor& /*repeats*/, const std::optional<Expr>& total) {
  return total ? site.require_sizes({*total}) : counted(site);
}

/// The distinct slices, with `dim` as the slowest dimension. The inverse and the counts come unasked.
Results unique_slices(Site& site, const Tensor& x, int64_t dim) {
  if (x.size(dim) == 0) return {x.sizes, Exprs{0}, Exprs{0}};
  const Expr count = site.datum(0, x.wrap(dim));
  Order order = row_major(x.rank());
  std::rotate(order.begin(), order.begin() + x.wrap(dim), order.begin() + x.wrap(dim) + 1);
  return {{x.sizes_with(dim, count), order}, Exprs{x.size(dim)}, Exprs{count}};
}

/// The distinct elements, the inverse and the counts. What was not asked for is empty.
Results unique(Site& site, const Tensor& x) {
  if (const auto dim = site.read<std::optional<int64_t>>("dim")) return unique_slices(site, x, *dim);
  const Exprs distinct = counted(site);
  Results results{distinct, site.read<bool>("return_inverse") ? x.sizes : Exprs{0}};
  if (site.results().size() > 2) results.emplace_back(site.read<bool>("return_counts") ? distinct : Exprs{0});
  return results;
}

/// Tensors of different sizes are unequal, which is no error.
void compare_sizes(Site& site, const Tensor& a, const Tensor& b) {
  if (a.rank() != b.rank()) return;
  Expr difference;
  for (int dim = 0; dim < a.rank(); ++dim) {
    difference = difference + sym::max(a.size(dim) - b.size(dim), b.size(dim) - a.size(dim));
  }
  if (site.example(difference) != 0) return site.require_at_most(1, difference);
  // One equation per dimension tells the scope more than their sum would.
  site.require_equal(a.sizes, b.sizes);
}

}  // namespace

Results all_data(Site& site) {
  Results results;
  for (size_t i = 0; i < site.results().size(); ++i) {
    Result& result = results.emplace_back(Exprs());
    if (site.real(i) == nullptr) continue;
    result.order = real_order(*site.real(i));
    for (int dim = 0; dim < site.real(i)->rank(); ++dim) result.sizes.push_back(site.datum(i, dim));
  }
  return results;
}

void add_data(Table& table) {
  table.add("nonzero", nonzero);
  table.add("masked_select", masked_select);
  table.add("repeat_interleave.Tensor", repeat_interleave);
  table.add("_unique _unique2 unique_dim unique_consecutive unique_dim_consecutive", unique);
  table.add("linalg_lstsq", [](Site&) { pin_unless(false, "gives parts of larger tensors"); });
  table.add("_local_scalar_dense _assert_async _assert_async.msg",
            [](Site& site, const Tensor& x) { site.require_equal(x.numel(), 1); });
  table.add("equal is_same_size", compare_sizes);
  table.add("allclose", [](Site& site, const Tensor& a, const Tensor& b) { broadcast(site, a.sizes, b.sizes); });
}

}  // namespace fusee::sizes
