// Operators that work along dimensions: reductions, scans and sorts.
#include "sizes/broadcast.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

Exprs reduced(const Site& site, const Tensor& x, const std::vector<bool>& is_reduced) {
  const bool keeps = site.read<bool>("keepdim");
  Exprs sizes;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (!is_reduced[dim] || keeps) sizes.push_back(is_reduced[dim] ? 1 : x.sizes[dim]);
  }
  return sizes;
}

Exprs reduction(Site& site, const Tensor& x) {
  const Ints dims = site.read<Ints>("dim");
  return reduced(site, x, dims.empty() ? std::vector(x.rank(), true) : x.named(dims));
}

/// Unlike the others, `all` and `any` reduce nothing when given an empty list.
Exprs truth_reduction(Site& site, const Tensor& x, const std::optional<Ints>& dims) {
  return dims ? reduced(site, x, x.named(*dims)) : reduction(site, x);
}

Exprs top(Site& site, const Tensor& x, const Expr& count, int64_t dim) {
  site.require_at_most(count, x.size(dim));
  return x.sizes_with(dim, site.require_size(count));
}

Exprs kth_value(Site& site, const Tensor& x, const Expr& place, int64_t dim) {
  site.require_at_most(1, place);
  site.require_at_most(place, x.size(dim));
  return reduction(site, x);
}

Exprs multinomial(Site& site, const Tensor& weights, const Expr& count, bool replaces) {
  if (!replaces) site.require_at_most(count, weights.size(-1));
  return weights.sizes_with(-1, site.require_size(count));
}

Result distance(Site& site, const Tensor& a, const Tensor& b) {
  broadcast(site, a.sizes, b.sizes);
  return scalar(site);
}

}  // namespace

void add_reductions(Table& table) {
  table.add(
      "sum sum.dim_IntList nansum prod prod.dim_int mean mean.dim logsumexp count_nonzero "
      "count_nonzero.dim_IntList var.correction std.correction var_mean.correction std_mean.correction",
      reduction);
  table.add("max max.dim min min.dim amax amin aminmax argmax argmin median median.dim nanmedian nanmedian.dim mode",
            reduction);
  table.add("linalg_vector_norm norm.Scalar norm.ScalarOpt_dtype norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype",
            reduction);
  table.add("all all.dim all.dims any any.dim any.dims", truth_reduction);
  table.add("trace _is_all_true _is_any_true _foreach_norm.Scalar _foreach_powsum.Scalar _foreach_max", scalar);
  table.add("dist", distance);
  table.add("cumsum cumprod cummax cummin logcumsumexp _softmax _log_softmax _safe_softmax", same_sizes);
  table.add("sort sort.stable", same_layout);
  table.add("topk", top);
  table.add("kthvalue", kth_value);
  table.add("multinomial", multinomial);
}

}  // namespace fusee::sizes
