// Sums, extremes, moments and norms. Overloads without `dim` and `keepdim` read them as absent.
#include "ops/functions.h"
#include "ops/limits.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

Value kept(Value reduced, const Dims& dims, bool keepdim) { return keepdim ? reduced : squeeze(reduced, dims); }

template <Op kOp>
Value reduction(Value x, const Ints& dim, bool keepdim) {
  const Dims dims = dims_of(x, dim);
  return kept(reduce(kOp, x, dims), dims, keepdim);
}

/// Eager converts the input to the dtype of the result first, also where that is an out= tensor's.
Value accumulated(const Site& site, Value x) { return x.to(site.result().dtype); }

template <Op kOp>
Value accumulation(const Site& site, Value x, const Ints& dim, bool keepdim) {
  return reduction<kOp>(accumulated(site, x), dim, keepdim);
}

Value average(const Site& site, Value x, const Ints& dim, bool keepdim) {
  const Dims dims = dims_of(x, dim);
  const bool is_half = c10::isReducedFloatingType(site.result().dtype);
  return kept(mean(is_half ? x.to(c10::kFloat) : accumulated(site, x), dims), dims, keepdim);
}

/// Unlike the others, `all` and `any` reduce nothing when given an empty list.
template <Op kOp>
Value truth_reduction(Value x, const std::optional<Ints>& dim, bool keepdim) {
  const Value truths = x.to(c10::kBool);
  return dim && dim->empty() ? truths : reduction<kOp>(truths, dim.value_or(Ints()), keepdim);
}

/// The extreme, and the row-major number of the first element that has it. A NaN beats every number.
template <Op kOp>
Values extreme_and_place(Value x, const Ints& dim, bool keepdim) {
  const Dims dims = dims_of(x, dim);
  const Value extreme = reduce(kOp, x, dims);
  Expr place;
  for (const int reduced : dims) place = place * x.size(reduced) + Expr::index(reduced, x.size(reduced));
  const Expr count = extent(x, dims);
  const Value places = narrowed(iota(x.graph(), x.sizes(), place), count);
  const Value first = reduce(Op::Min, where((x == extreme) | is_nan(x), places, count), dims);
  return {kept(extreme, dims, keepdim), kept(first, dims, keepdim)};
}

template <Op kOp>
Value place_of_extreme(Value x, const Ints& dim, bool keepdim) {
  return extreme_and_place<kOp>(x, dim, keepdim).back();
}

/// The variance and the mean. As in eager they are found in double: in float, squares underflow near 1e-23, and the
/// rounding of a large mean shows in the variance.
Values moments(Value x, const Ints& dim, const std::optional<Scalar>& correction, bool keepdim) {
  const Dims dims = dims_of(x, dim);
  const Value wide = x.to(c10::kDouble);
  const Value centre = mean(wide, dims);
  const Scalar count(x.graph(), extent(x, dims));
  const Scalar freedom = compute(sym::Function::Max, {to_float(count) - correction.value_or(1), 0.0});
  return {kept(sum(square(wide - centre), dims) / (x.is_empty() ? kNaN : freedom), dims, keepdim),
          kept(centre, dims, keepdim)};
}

Values deviation_and_mean(Value x, const Ints& dim, const std::optional<Scalar>& correction, bool keepdim) {
  const Values both = moments(x, dim, correction, keepdim);
  return {sqrt(both.front()), both.back()};
}

template <Values (*kBoth)(Value, const Ints&, const std::optional<Scalar>&, bool)>
Value spread(Value x, const Ints& dim, const std::optional<Scalar>& correction, bool keepdim) {
  return kBoth(x, dim, correction, keepdim).front();
}

Value log_sum_exp(Value self, const Ints& dim, bool keepdim) {
  const Value x = self.to(promote({&self, 1}, Promotion::Float)).widened();
  const Dims dims = dims_of(x, dim);
  const Value peak = reduce(Op::Max, x, dims);
  const Value shift = where(abs(peak) == kInfinity, 0, peak);
  return kept(log(sum(exp(x - shift), dims)) + shift, dims, keepdim);
}

Value vector_norm(const Site& site, Value x, const std::optional<Scalar>& given, const Ints& dim, bool keepdim) {
  const Dims dims = dims_of(x, dim);
  const Scalar order = given.value_or(2);
  // The other orders have no value for no elements, and eager raises.
  decline_unless(extent(x, dims) != 0 || (order >= 0 && order < kInfinity));
  return kept(norm(accumulated(site, x).widened(), order, dims), dims, keepdim);
}

Value trace(const Site& site, Value x) {
  const Exprs sizes{x.size(Scalar(x.graph(), x.size(0)) <= x.size(1) ? 0 : 1)};
  return accumulation<Op::Add>(site, remap(x, sizes, Exprs(2, axes(sizes).front())), {}, false);
}

void add_totals(Table& table) {
  table.add("sum", [](const Site& site, Value x) { return accumulation<Op::Add>(site, x, {}, false); });
  table.add("prod", [](const Site& site, Value x) { return accumulation<Op::Mul>(site, x, {}, false); });
  table.add("mean", [](const Site& site, Value x) { return average(site, x, {}, false); });
  table.add("sum.dim_IntList", accumulation<Op::Add>);
  table.add("prod.dim_int", accumulation<Op::Mul>);
  table.add("mean.dim", average);
  table.add("nansum", [](const Site& site, Value x, const Ints& dim, bool keepdim) {
    return accumulation<Op::Add>(site, where(is_nan(x), 0, x), dim, keepdim);
  });
  table.add("count_nonzero count_nonzero.dim_IntList",
            [](const Site& site, Value x, const Ints& dim) { return accumulation<Op::Add>(site, x != 0, dim, false); });
  table.add("trace", trace);
  table.add("all all.dim all.dims _is_all_true", truth_reduction<Op::Min>);
  table.add("any any.dim any.dims _is_any_true", truth_reduction<Op::Max>);
}

void add_extremes(Table& table) {
  table.add("max amax", reduction<Op::Max>);
  table.add("min amin", reduction<Op::Min>);
  table.add("aminmax", [](Value x, const Ints& dim, bool keepdim) {
    return Values{reduction<Op::Min>(x, dim, keepdim), reduction<Op::Max>(x, dim, keepdim)};
  });
  table.add("max.dim", extreme_and_place<Op::Max>);
  table.add("min.dim", extreme_and_place<Op::Min>);
  table.add("argmax", place_of_extreme<Op::Max>);
  table.add("argmin", place_of_extreme<Op::Min>);
}

}  // namespace

void add_reductions(Table& table) {
  add_totals(table);
  add_extremes(table);
  table.add("var.correction", spread<moments>);
  table.add("std.correction", spread<deviation_and_mean>);
  table.add("var_mean.correction", moments);
  table.add("std_mean.correction", deviation_and_mean);
  table.add("logsumexp", log_sum_exp);
  table.add("linalg_vector_norm norm.Scalar norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype", vector_norm);
  table.add("dist", [](const Site& site, Value x, Value y, const Scalar& order) {
    const auto [a, b] = promoted(x, y);
    return vector_norm(site, a - b, order, {}, false);
  });
}

}  // namespace fusee::ops
