// Operators that work element by element but are not tagged so, or that lay out their result in a way of their own.
#include "sizes/broadcast.h"
#include "sizes/layout.h"
#include "sizes/table.h"

namespace fusee::sizes {
namespace {

/// All the other tensors expand to x.
Result filled_from(Site& site, const Tensor& x) {
  for (const Tensor& source : site.tensors()) expanded(site, source, x.sizes);
  return same_layout(site, x);
}

Exprs row_major_pointwise(Site& site) {
  Exprs sizes;
  for (const Tensor& operand : site.tensors()) sizes = broadcast(site, sizes, operand.sizes);
  return sizes;
}

Result gated_linear(Site& site, const Tensor& x, int64_t dim) {
  return {x.sizes_with(dim, site.require_multiple(x.size(dim), 2)), order_of(site, x)};
}

/// A fused optimiser gives the new values of its first lists.
Results updated_lists(Site& site) {
  Results results;
  for (const Tensors& list : site.tensor_lists()) {
    for (const Tensor& x : list) {
      if (results.size() < site.results().size()) results.push_back(same_layout(site, x));
    }
  }
  return results;
}

void add_random_pointwise(Table& table) {
  table.add(
      "native_dropout uniform normal_functional exponential cauchy log_normal geometric random random.from "
      "random.to",
      same_layout);
  table.add("bernoulli.Tensor", filled_from);
  table.add(
      "bernoulli bernoulli.p poisson _standard_gamma _sample_dirichlet binomial normal.Tensor_float "
      "normal.float_Tensor normal.Tensor_Tensor",
      row_major_pointwise);
}

}  // namespace

Result pointwise(Site& site) { return broadcast_result(site, site.tensors()); }

Results pointwise_lists(Site& site) {
  const std::vector<Tensors> lists = site.tensor_lists();
  Results results;
  for (size_t i = 0; i < lists.at(0).size(); ++i) {
    Tensors operands;
    for (const Tensors& list : lists) operands.push_back(list.at(i));
    results.push_back(broadcast_result(site, std::move(operands)));
  }
  return results;
}

void add_pointwise(Table& table) {
  add_random_pointwise(table);
  table.add("floor_divide floor_divide.Scalar hardswish _prelu_kernel prims::fma complex polar", pointwise);
  table.add("rsub.Tensor", [](Site& site, const Tensor& a, const Tensor& b) { return broadcast_result(site, {b, a}); });
  table.add("masked_fill.Scalar masked_fill.Tensor log_sigmoid_forward pow.Scalar mvlgamma", row_major_pointwise);
  table.add("copy fill.Tensor", filled_from);
  table.add("_fused_adam _fused_adam.tensor_lr _fused_adamw _fused_adamw.tensor_lr _fused_sgd _fused_sgd.tensor_lr",
            updated_lists);
  table.add("glu", gated_linear);
}

}  // namespace fusee::sizes
