// The activation functions of torch.nn.
#include <cmath>
#include <numbers>

#include "ops/functions.h"
#include "ops/layers.h"
#include "ops/limits.h"
#include "ops/movement.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

using enum Promotion;

Value gelu(Value x, const std::string& approximation) {
  if (approximation == "none") return exact_gelu(x);
  const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * 0.5 * (1 + tanh(slope * multiply_add(x * x * x, 0.044715, x)));
}

Value elu(Value x, const Scalar& alpha, const Scalar& scale, const Scalar& input_scale) {
  return where(x < 0, scaled(expm1(scaled(x, input_scale)), alpha * scale), scaled(x, scale));
}

Value softplus(Value x, const Scalar& beta, const Scalar& threshold) {
  const Value sharpened = scaled(x, beta);
  return where(sharpened > threshold, x, log1p(exp(sharpened)) / beta);
}

Value leaky_relu(Value x, Value slope) { return where(x > 0, x, x * slope); }

/// Six times the hard sigmoid.
Value ramp(Value x) { return clamp(x + 3, 0, 6); }

Value gated_linear(Value x, int64_t dim) {
  const Expr half = sym::floor_div(x.size(dim), 2);
  return (narrow(x, dim, 0, half).widened() * sigmoid(narrow(x, dim, half, half).widened())).to(x.dtype());
}

/// Unlike `clamp`, it converts its bounds to the dtype of x.
Value hard_tanh(Value x, const Scalar& low, const Scalar& high) {
  decline_unless(c10::isSignedType(x.dtype()) || (low >= 0 && high >= 0));
  return clamp_by_numbers(x, low, high, x.dtype());
}

Value replace_low(const Site& site, Value x, const Scalar& limit, const Scalar& value) {
  return where(x <= limit, fitting(value, site.promoted()), x);
}

Value hard_shrink(Value x, const Scalar& lambda) { return where(abs(x) <= fill_value(lambda, x.dtype()), 0, x); }

Value soft_shrink(Value x, const Scalar& lambda) {
  decline_unless(lambda >= 0 && to_float(lambda) <= largest_finite(x.dtype()));
  return where(abs(x) <= x.constant(lambda), 0, x - copysign(x.constant(lambda), x));
}

}  // namespace

Value exact_gelu(Value x) { return x * 0.5 * (1 + erf(x * (std::numbers::sqrt2 / 2))); }

void add_activations(Table& table) {
  table.pointwise("relu", Common, [](Value x) { return at_least(x, 0); });
  table.pointwise("leaky_relu", Common, [](Value x, const Scalar& slope) { return leaky_relu(x, slope); });
  table.pointwise("_prelu_kernel", Common, leaky_relu);
  table.pointwise("gelu", Common, gelu);
  table.pointwise("silu", Common, [](Value x) { return x / (1 + exp(-x)); });
  table.pointwise("mish", Common, [](Value x) { return x * tanh(log1p(exp(x))); });
  table.pointwise("elu", Common, elu);
  table.pointwise("celu", Common, [](Value x, const Scalar& alpha) { return elu(x, alpha, 1, 1 / alpha); });
  table.pointwise("softplus", Common, softplus);
  table.pointwise("hardsigmoid", Common, [](Value x) { return ramp(x) / 6; });
  table.pointwise("hardswish", Common, [](Value x) { return x * ramp(x) / 6; });
  table.add("hardtanh", hard_tanh);
  table.pointwise("threshold", Common, replace_low);
  table.pointwise("log_sigmoid_forward", Common, [](Value x) { return Values{log_sigmoid(x), exp(-abs(x))}; });
  table.add("hardshrink", hard_shrink);
  table.add("softshrink", soft_shrink);
  table.add("glu", gated_linear);
}

}  // namespace fusee::ops
