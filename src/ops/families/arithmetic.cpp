// Pointwise arithmetic on two or more operands.
#include <cmath>
#include <numbers>

#include "ops/functions.h"
#include "ops/limits.h"
#include "ops/power.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

using enum Promotion;

template <Op kOp>
Value binary(Value a, Value b) {
  return apply(kOp, {a, b});
}

Value plus(Value self, Value other, const Scalar& alpha) {
  const auto [a, b] = promoted(self, other);
  return alpha.is_always(1) ? a + b : multiply_add(b, fill_value(alpha, b.dtype()), a);
}

Value minus(Value self, Value other, const Scalar& alpha) {
  const auto [a, b] = promoted(self, other);
  return alpha.is_always(1) ? a - b : multiply_add(b, fill_value(-alpha, b.dtype()), a);
}

/// Eager's products and quotients do not round a second operand of one element to a half type.
Value scale_by(Value a, Value b, Promotion promotion, Value (*formula)(Value, Value)) {
  const ScalarType dtype = promote(std::array{a, b}, promotion);
  if (c10::isReducedFloatingType(dtype) && Scalar(b.graph(), b.numel()) == 1) {
    return formula(a.to(dtype).widened(), b.to(c10::kFloat)).to(dtype);
  }
  return formula(a.to(dtype), b.to(dtype));
}

Value floored_quotient(Value a, Value b) { return floor_divide(a.widened(), b.widened()).to(a.dtype()); }

Value truncated_quotient(Value a, Value b) { return a.is_float() ? trunc(a / b) : a / divisor(a, b); }

Value divide(Value a, Value b, const std::optional<std::string>& rounding) {
  if (!rounding) return scale_by(a, b, Float, binary<Op::Div>);
  return scale_by(a, b, Common, *rounding == "floor" ? floored_quotient : truncated_quotient);
}

Value c_remainder(Value a, Value b) { return apply(Op::Rem, {a, divisor(a, b)}); }

Value python_remainder(Value a, Value b) {
  const Value rest = c_remainder(a, b);
  return where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest);
}

Value power_of_number(Value self, const Scalar& exponent) {
  const Value x = self.to(promote(std::array{self, Value(exponent)}));
  return power(x, x.is_float() && !x.is_half() ? exponent : fitting(exponent, x.dtype()));
}

/// `log(exp(a) + exp(b))` in the base whose natural logarithm is `unit`.
Value log_add_exp(Value a, Value b, double unit) {
  const Value correction = scaled(log1p(exp(scaled(-abs(a - b), unit))), 1 / unit);
  return where((a == b) & (abs(a) == kInfinity), a, maximum(a, b) + correction);
}

/// For where eager's kernel computes in the half type itself, and so rounds a step within one operator.
Value as_stored(const Site& site, Value x) {
  return c10::isReducedFloatingType(site.promoted()) ? x.to(site.promoted()).widened() : x;
}

/// `x * logarithm`, where the logarithm is of y and zero times anything but a NaN is zero.
Value times_log(Value x, Value y, Value logarithm) { return where(is_nan(y), y, where(x == 0, 0, x * logarithm)); }

Value promote_and_clamp(Value x, const std::optional<Scalar>& low, const std::optional<Scalar>& high) {
  return clamp_by_numbers(x, low, high, promote(std::array<Value, 3>{x, low.value_or(false), high.value_or(false)}));
}

Value clamp_by_tensors(Value x, std::optional<Value> low, std::optional<Value> high) {
  if (low) x = maximum(x, *low);
  return high ? minimum(x, *high) : x;
}

void add_basic_arithmetic(Table& table) {
  table.add("add.Tensor add.Scalar", plus);
  table.add("sub.Tensor sub.Scalar", minus);
  table.add("rsub.Tensor rsub.Scalar", [](Value a, Value b, const Scalar& alpha) { return minus(b, a, alpha); });
  table.add("mul.Tensor mul.Scalar", [](Value a, Value b) { return scale_by(a, b, Common, binary<Op::Mul>); });
  table.add("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode", divide);
  table.add("floor_divide floor_divide.Scalar", [](Value a, Value b) { return divide(a, b, "floor"); });
  table.pointwise("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", Common, python_remainder);
  table.pointwise("fmod.Tensor fmod.Scalar", Common, c_remainder);
  table.add("pow.Tensor_Scalar", power_of_number);
  table.pointwise("pow.Tensor_Tensor pow.Scalar", Common, binary<Op::Pow>);
  table.pointwise("prims::fma", Common, multiply_add);
  table.pointwise("addcmul", Common,
                  [](Value x, Value a, Value b, const Scalar& value) { return multiply_add(scaled(a, value), b, x); });
  table.pointwise("addcdiv", Common,
                  [](Value x, Value a, Value b, const Scalar& value) { return x + scaled(a, value) / b; });
  table.pointwise("lerp.Tensor", Common, interpolate);
  table.pointwise("lerp.Scalar", Common, [](Value start, Value end, const Scalar& weight) {
    return interpolate(start, end, start.constant(weight));
  });
}

void add_bounds(Table& table) {
  table.pointwise("maximum clamp_min.Tensor", Common, maximum);
  table.pointwise("minimum clamp_max.Tensor", Common, minimum);
  table.pointwise("fmax", Common, [](Value a, Value b) { return where((a < b) | is_nan(a), b, a); });
  table.pointwise("fmin", Common, [](Value a, Value b) { return where((b < a) | is_nan(a), b, a); });
  table.add("clamp clamp_min", promote_and_clamp);
  table.add("clamp_max", [](Value x, const Scalar& high) { return promote_and_clamp(x, std::nullopt, high); });
  table.pointwise("clamp.Tensor", Common, clamp_by_tensors);
}

void add_binary_functions(Table& table) {
  table.pointwise("atan2", Float, binary<Op::Atan2>);
  table.pointwise("hypot", Float, binary<Op::Hypot>);
  table.pointwise("copysign.Tensor copysign.Scalar", Float, binary<Op::CopySign>);
  table.pointwise("logaddexp", Float, [](Value a, Value b) { return log_add_exp(a, b, 1); });
  table.pointwise("logaddexp2", Float, [](Value a, Value b) { return log_add_exp(a, b, std::numbers::ln2); });
  table.pointwise("xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other", Float,
                  [](const Site& site, Value x, Value y) { return times_log(x, y, as_stored(site, log(y))); });
  table.pointwise("special_xlog1py special_xlog1py.self_scalar special_xlog1py.other_scalar", Float,
                  [](const Site& site, Value x, Value y) { return times_log(x, y, as_stored(site, log1p(y))); });
  table.pointwise("heaviside", Common,
                  [](Value x, Value at_zero) { return where(x == 0, at_zero, (x > 0).to(x.dtype())); });
}

}  // namespace

void add_arithmetic(Table& table) {
  add_basic_arithmetic(table);
  add_bounds(table);
  add_binary_functions(table);
}

}  // namespace fusee::ops
