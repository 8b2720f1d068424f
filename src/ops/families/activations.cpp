// The activation functions of torch.nn.
#include <cmath>
#include <numbers>

#include "ops/functions.h"
#include "ops/movement.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

using enum Promotion;

Value gelu(Value x, const std::string& approximation) {
  if (approximation == "none") return x * 0.5 * (1 + erf(x * (std::numbers::sqrt2 / 2)));
  const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * 0.5 * (1 + tanh(slope * multiply_add(x * x * x, 0.044715, x)));
}

Value elu(Value x, double alpha, double scale, double input_scale) {
  return where(x < 0, scaled(expm1(scaled(x, input_scale)), alpha * scale), scaled(x, scale));
}

Value softplus(Value x, double beta, double threshold) {
  const Value sharpened = scaled(x, beta);
  const Value curve = log1p(exp(sharpened));
  return where(sharpened > threshold, x, beta == 1 ? curve : curve / beta);
}

Value leaky_relu(Value x, Value slope) { return where(x > 0, x, x * slope); }

/// Six times the hard sigmoid.
Value ramp(Value x) { return clamp(x + 3, 0, 6); }

Value gated_linear(Value x, int64_t dim) {
  const Expr half = sym::floor_div(x.size(dim), 2);
  return (narrow(x, dim, 0, half).widened() * sigmoid(narrow(x, dim, half, half).widened())).to(x.dtype());
}

Value hard_shrink(Value x, const Scalar& lambda) { return where(abs(x) <= x.constant(lambda), 0, x); }

Value soft_shrink(Value x, const Scalar& lambda) {
  return where(abs(x) <= x.constant(lambda), 0, x - copysign(x.constant(lambda), x));
}

}  // namespace

void add_activations(Table& table) {
  table.pointwise("relu", Common, [](Value x) { return at_least(x, 0); });
  table.pointwise("leaky_relu", Common, [](Value x, double slope) { return leaky_relu(x, slope); });
  table.pointwise("_prelu_kernel", Common, leaky_relu);
  table.pointwise("gelu", Common, gelu);
  table.pointwise("silu", Common, [](Value x) { return x / (1 + exp(-x)); });
  table.pointwise("mish", Common, [](Value x) { return x * tanh(log1p(exp(x))); });
  table.pointwise("elu", Common, elu);
  table.pointwise("celu", Common, [](Value x, double alpha) { return elu(x, alpha, 1, 1 / alpha); });
  table.pointwise("softplus", Common, softplus);
  table.pointwise("hardsigmoid", Common, [](Value x) { return ramp(x) / 6; });
  table.pointwise("hardswish", Common, [](Value x) { return x * ramp(x) / 6; });
  table.pointwise("hardtanh", Common,
                  [](Value x, const Scalar& low, const Scalar& high) { return clamp(x, low, high); });
  table.pointwise("threshold", Common,
                  [](Value x, const Scalar& limit, const Scalar& value) { return where(x <= limit, value, x); });
  table.pointwise("log_sigmoid_forward", Common, [](Value x) { return Values{log_sigmoid(x), exp(-abs(x))}; });
  table.add("hardshrink", hard_shrink);
  table.add("softshrink", soft_shrink);
  table.add("glu", gated_linear);
}

}  // namespace fusee::ops
