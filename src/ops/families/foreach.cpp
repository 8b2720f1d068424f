// The `_foreach_*` operators. On the CPU each is a loop over an ordinary operator, whose row serves for every item.
#include <sstream>

#include "ops/table.h"

namespace fusee::ops {
namespace {

void add_same_named(Table& table) {
  std::istringstream names(
      "abs acos asin atan ceil clone copy cos cosh erf erfc exp expm1 floor frac lgamma log log10 log1p log2 max neg "
      "reciprocal round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc zero");
  for (std::string name; names >> name;) table.for_each("_foreach_" + name, name);
}

/// Its overloads for one number, and for a number per item.
std::string by_numbers(std::string_view name) {
  return c10::str("_foreach_", name, ".Scalar _foreach_", name, ".ScalarList ");
}

}  // namespace

void add_foreach(Table& table) {
  add_same_named(table);
  table.for_each(by_numbers("add") + "_foreach_add.List _foreach_add.Tensor", "add.Tensor");
  table.for_each(by_numbers("sub") + "_foreach_sub.List", "sub.Tensor");
  table.for_each(by_numbers("mul") + "_foreach_mul.List _foreach_mul.Tensor", "mul.Tensor");
  table.for_each(by_numbers("div") + "_foreach_div.List _foreach_div.Tensor", "div.Tensor");
  table.for_each(by_numbers("addcmul"), "addcmul");
  table.for_each(by_numbers("addcdiv"), "addcdiv");
  table.for_each(by_numbers("lerp"), "lerp.Scalar");
  table.for_each("_foreach_lerp.List", "lerp.Tensor");
  table.for_each(by_numbers("pow"), "pow.Tensor_Scalar");
  table.for_each("_foreach_pow.List _foreach_pow.ScalarAndTensor", "pow.Tensor_Tensor");
  table.for_each(by_numbers("clamp_min") + by_numbers("maximum"), "clamp_min");
  table.for_each(by_numbers("clamp_max") + by_numbers("minimum"), "clamp_max");
  table.for_each("_foreach_clamp_min.List _foreach_maximum.List", "maximum");
  table.for_each("_foreach_clamp_max.List _foreach_minimum.List", "minimum");
  table.for_each("_foreach_norm.Scalar", "norm.Scalar");
}

}  // namespace fusee::ops
