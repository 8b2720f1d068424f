// Operators that make a tensor from numbers, and those that copy one. The declared type says most of what they do.
#include "ops/functions.h"
#include "ops/limits.h"
#include "ops/movement.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

/// 0, 1, 2 and so on, for each element of the result.
Value counting(const Site& site) { return coordinate(site.filled(0), 0); }

/// Eager steps in the widest type of the result's kind, but in float for the half types.
ScalarType stepping_dtype(ScalarType dtype) {
  if (c10::isReducedFloatingType(dtype)) return c10::kFloat;
  return c10::isFloatingType(dtype) ? c10::kDouble : c10::kLong;
}

Value range(const Site& site, const Scalar& start, const Scalar& step) {
  Value steps = counting(site).to(stepping_dtype(site.result().dtype));
  if (start.is_always(0) && step.is_always(1)) return steps;
  return multiply_add(steps, fitting(step, steps.dtype()), fitting(start, steps.dtype()));
}

/// Each half is stepped from its own end, so that both ends are exact.
Value evenly_spaced(const Site& site, Value start, Value end, int64_t steps) {
  if (steps == 1) return expand(start, {1});
  const Value index = counting(site);
  const Value is_early = index < steps / 2;
  const Value distance = where(is_early, index, index - (steps - 1)).to(start.dtype());
  return multiply_add(distance, (end - start) / (steps - 1), where(is_early, start, end));
}

Value linspace(const Site& site, Value start, Value end, int64_t steps) {
  const ScalarType dtype = site.result().dtype;
  decline_unless(dtype == c10::kFloat || dtype == c10::kDouble);
  return evenly_spaced(site, fill_value(start, dtype), fill_value(end, dtype), steps);
}

Value logspace(const Site& site, Value start, Value end, int64_t steps, double base) {
  const ScalarType dtype = site.result().dtype;
  decline_unless(dtype == c10::kFloat || dtype == c10::kDouble);
  const auto exponent = [&](Value bound) { return fill_value(bound, dtype).to(c10::kDouble); };
  return apply(Op::Pow, {base, evenly_spaced(site, exponent(start), exponent(end), steps)});
}

Value identity_matrix(const Site& site) {
  const Value zeros = site.filled(0);
  return coordinate(zeros, 0) == coordinate(zeros, 1);
}

/// The result, with argument `kIndex` in every element. Eager lets a single element of a half type overflow.
template <size_t kIndex>
Value filled_with_argument(const Site& site) {
  const auto number = site.read<Scalar>(kIndex);
  const graph::Type& type = site.result();
  const bool is_checked = !c10::isReducedFloatingType(type.dtype) || type.numel() != 1;
  return site.filled(is_checked ? fitting(number, type.dtype) : number);
}

void add_constants(Table& table) {
  // The contents of an empty tensor are unspecified. Zeros cost nothing unless they are kept.
  table.add(
      "zeros zeros_like new_zeros zero empty.memory_format empty_strided empty_permuted empty_like new_empty "
      "new_empty_strided",
      [](const Site& site) { return site.filled(0); });
  table.add("ones ones_like new_ones", [](const Site& site) { return site.filled(1); });
  table.add("scalar_tensor", filled_with_argument<0>);
  table.add("full full_like fill.Scalar", filled_with_argument<1>);
  table.add("new_full", filled_with_argument<2>);
  table.add("eye eye.m", identity_matrix);
}

void add_ranges(Table& table) {
  table.add("arange", [](const Site& site) { return range(site, 0, 1); });
  table.add("arange.start", [](const Site& site, const Scalar& start) { return range(site, start, 1); });
  table.add("arange.start_step", [](const Site& site, const Scalar& start, Value /*end*/, const Scalar& step) {
    return range(site, start, step);
  });
  table.add("linspace linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor", linspace);
  table.add("logspace logspace.Tensor_Tensor logspace.Tensor_Scalar logspace.Scalar_Tensor", logspace);
}

}  // namespace

void add_factories(Table& table) {
  add_constants(table);
  add_ranges(table);
  table.add("clone _to_copy lift_fresh_copy alias_copy", [](Value x) { return x; });
  table.add("copy fill.Tensor", [](Value x, Value source) { return expand(source.to(x.dtype()), x.sizes()); });
}

}  // namespace fusee::ops
