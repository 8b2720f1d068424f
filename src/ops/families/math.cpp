// Pointwise functions of one operand.
#include <cmath>
#include <numbers>

#include "ops/functions.h"
#include "ops/limits.h"
#include "ops/table.h"
#include "support/torch_version.h"

namespace fusee::ops {
namespace {

using enum Promotion;
using std::numbers::pi;

template <Op kOp>
Value unary(Value x) {
  return apply(kOp, {x});
}

template <Op kOp>
Value to_whole(Value x) {
  return x.is_float() ? apply(kOp, {x}) : x;
}

Value round_to_decimals(Value x, int64_t decimals) {
  decline_unless(x.is_float());
  const double unit = std::pow(10.0, std::abs(decimals));
  return decimals < 0 ? round(x / unit) * unit : round(x * unit) / unit;
}

Value sign(Value x) { return x.dtype() == c10::kBool ? x : (x > 0).to(x.dtype()) - (x < 0).to(x.dtype()); }

Value nan_to_num(Value x, std::optional<double> nan, std::optional<double> high, std::optional<double> low) {
  if (!x.is_float()) return x;
  const double limit = largest_finite(x.dtype());
  const Value finite = where(x == kInfinity, high.value_or(limit), where(x == -kInfinity, low.value_or(-limit), x));
  return where(is_nan(x), nan.value_or(0), finite);
}

Value logit(Value x, std::optional<double> eps) {
  if (eps && *eps >= 0) x = where(x < *eps, *eps, at_most(x, 1 - x.constant(*eps)));
  return log(x / (1 - x));
}

Value entropy(Value x) { return where(x < 0, -kInfinity, where(x == 0, 0, -x * log(x))); }

Value multivariate_lgamma(Value x, int64_t dimension) {
  Value total = unary<Op::Lgamma>(x);
  for (int64_t i = 1; i < dimension; ++i) total = total + unary<Op::Lgamma>(x - 0.5 * static_cast<double>(i));
  return total + static_cast<double>(dimension * (dimension - 1)) * std::log(pi) / 4;
}

/// `coefficients` start at the highest power.
Value polynomial(Value x, std::span<const double> coefficients) {
  Value total = x.constant(coefficients.front());
  for (const double coefficient : coefficients.subspan(1)) total = multiply_add(x, total, coefficient);
  return total;
}

/// The recurrence takes the argument past 10, where the asymptotic series is exact. Negative ones are reflected.
Value digamma(Value x) {
  constexpr std::array kSeries{1.0 / 12, -691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12, 0.0};
  constexpr int kSteps = 10;
  const Value start = where(x < 0, 1 - x, x);
  const Value far = start + kSteps;
  Value total = log(far) - 0.5 / far - polynomial(1 / square(far), kSeries);
  for (int step = kSteps - 1; step > 0; --step) total = total - 1 / (start + step);
  const Value fraction = x - round(x);
  const Value reflection = where(fraction == 0, kNaN, pi / apply(Op::Tan, {pi * fraction}));
  return total - 1 / start - where(x < 0, reflection, 0);
}

void add_exact_functions(Table& table) {
  table.add("neg", unary<Op::Neg>);
  table.add("abs", unary<Op::Abs>);
  table.add("floor", to_whole<Op::Floor>);
  table.add("ceil", to_whole<Op::Ceil>);
  table.add("trunc", to_whole<Op::Trunc>);
  table.add("round", to_whole<Op::Round>);
  table.add("nan_to_num", nan_to_num);
  table.pointwise("round.decimals", Common, round_to_decimals);
  table.pointwise("frac", Common, [](Value x) { return x - trunc(x); });
  table.pointwise("sign sgn", Common, sign);
  table.pointwise("angle", Float, [](Value x) {
    const Value side = FUSEE_TORCH_IS_AT_LEAST(2, 16) ? copysign(1, x) : x;
    return where(is_nan(x), x, where(side < 0, pi, x.constant(0)));
  });
}

void add_elementary_functions(Table& table) {
  table.pointwise("sqrt", Float, unary<Op::Sqrt>);
  table.pointwise("exp", Float, unary<Op::Exp>);
  table.pointwise("exp2", Float, unary<Op::Exp2>);
  table.pointwise("expm1", Float, unary<Op::Expm1>);
  table.pointwise("log", Float, unary<Op::Log>);
  table.pointwise("log2", Float, unary<Op::Log2>);
  table.pointwise("log10", Float, unary<Op::Log10>);
  table.pointwise("log1p", Float, unary<Op::Log1p>);
  table.pointwise("sin", Float, unary<Op::Sin>);
  table.pointwise("cos", Float, unary<Op::Cos>);
  table.pointwise("tan", Float, unary<Op::Tan>);
  table.pointwise("asin", Float, unary<Op::Asin>);
  table.pointwise("acos", Float, unary<Op::Acos>);
  table.pointwise("atan", Float, unary<Op::Atan>);
  table.pointwise("sinh", Float, unary<Op::Sinh>);
  table.pointwise("cosh", Float, unary<Op::Cosh>);
  table.pointwise("tanh", Float, unary<Op::Tanh>);
  table.pointwise("asinh", Float, unary<Op::Asinh>);
  table.pointwise("acosh", Float, unary<Op::Acosh>);
  table.pointwise("atanh", Float, unary<Op::Atanh>);
  table.pointwise("rsqrt", Float, rsqrt);
  table.pointwise("reciprocal", Float, [](Value x) { return 1 / x; });
  table.pointwise("deg2rad", Float, [](Value x) { return x * (pi / 180); });
  table.pointwise("rad2deg", Float, [](Value x) { return x * (180 / pi); });
}

void add_special_functions(Table& table) {
  table.pointwise("erf", Float, unary<Op::Erf>);
  table.pointwise("erfc", Float, unary<Op::Erfc>);
  table.pointwise("lgamma", Float, unary<Op::Lgamma>);
  table.pointwise("digamma", Float, digamma);
  table.pointwise("mvlgamma", Float, multivariate_lgamma);
  table.pointwise("sigmoid", Float, sigmoid);
  table.pointwise("logit", Float, logit);
  table.pointwise("sinc", Float, [](Value x) { return where(x == 0, 1, sin(x * pi) / (x * pi)); });
  table.pointwise("special_entr", Float, entropy);
}

}  // namespace

void add_math(Table& table) {
  add_exact_functions(table);
  add_elementary_functions(table);
  add_special_functions(table);
}

}  // namespace fusee::ops
