// The activation functions of torch.nn, and their gradients. A gradient spells what it shares with its function in the
// same way, so that a graph with both computes that once.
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

constexpr double kGeluSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

/// Twice the normal distribution function.
Value gelu_gate(Value x) { return 1 + erf(x * (std::numbers::sqrt2 / 2)); }

Value gelu_tanh(Value x) { return tanh(kGeluSlope * multiply_add(x * x * x, kGeluCubic, x)); }

/// The derivative of `tanh`, from its result.
Value tanh_slope(Value y) { return multiply_add(-y, y, 1); }

Value gelu(Value x, const std::string& approximation) {
  return approximation == "none" ? exact_gelu(x) : x * 0.5 * (1 + gelu_tanh(x));
}

Value gelu_backward(Value grad, Value x, const std::string& approximation) {
  if (approximation == "none") return grad * multiply_add(x, exp(x * x * -0.5) * (kGeluSlope / 2), gelu_gate(x) * 0.5);
  const Value gate = gelu_tanh(x);
  const Value inner_slope = kGeluSlope * multiply_add(x * x, 3 * kGeluCubic, 1);
  return grad * multiply_add(x * 0.5 * tanh_slope(gate), inner_slope, (1 + gate) * 0.5);
}

Value silu_backward(Value grad, Value x) {
  const Value gate = sigmoid(x);
  return grad * gate * multiply_add(x, 1 - gate, 1);
}

Value mish_gate(Value x) { return tanh(log1p(exp(x))); }

Value mish_backward(Value grad, Value x) {
  const Value gate = mish_gate(x);
  return grad * multiply_add(x * sigmoid(x), tanh_slope(gate), gate);
}

Value elu(Value x, const Scalar& alpha, const Scalar& scale, const Scalar& input_scale) {
  return where(x < 0, scaled(expm1(scaled(x, input_scale)), alpha * scale), scaled(x, scale));
}

/// After an in-place call, x is the result. That tells the sign of the input only if `alpha` is not negative.
Value elu_backward(Value grad, const Scalar& alpha, const Scalar& scale, const Scalar& input_scale, bool is_result,
                   Value x) {
  decline_unless(!is_result || alpha >= 0);
  const Value inner = scaled(grad, input_scale);
  const Value below =
      is_result ? inner * (x + alpha * scale) : scaled(inner, alpha * scale) * exp(scaled(x, input_scale));
  return where(x > 0, scaled(grad, scale), below);
}

Value softplus(Value x, const Scalar& beta, const Scalar& threshold) {
  const Value sharpened = scaled(x, beta);
  return where(sharpened > threshold, x, log1p(exp(sharpened)) / beta);
}

Value softplus_backward(Value grad, Value x, const Scalar& beta, const Scalar& threshold) {
  const Value sharpened = scaled(x, beta);
  const Value odds = exp(sharpened);
  return where(sharpened > threshold, grad, grad * odds / (odds + 1));
}

Value leaky_relu(Value x, Value slope) { return where(x > 0, x, x * slope); }

Value leaky_relu_backward(Value grad, Value x, const Scalar& slope, bool is_result) {
  decline_unless(!is_result || slope >= 0);
  return where(x > 0, grad, grad * slope);
}

Values prelu_backward(Value grad, Value x, Value slope) {
  return {where(x > 0, grad, grad * slope), where(x > 0, 0, x * grad)};
}

Value log_sigmoid_backward(Value grad, Value x, Value odds) {
  const Value lesser = odds / (1 + odds);
  return where(x < 0, 1 - lesser, lesser) * grad;
}

Value logit_backward(Value grad, Value x, std::optional<double> eps) {
  const Value slope = grad / (x * (1 - x));
  if (!eps || *eps < 0) return where((x >= 0) & (x <= 1), slope, kNaN);
  return where((x >= *eps) & (x <= 1 - x.constant(*eps)), slope, 0);
}

/// Six times the hard sigmoid.
Value ramp(Value x) { return clamp(x + 3, 0, 6); }

std::pair<Value, Value> halves(Value x, int64_t dim) {
  const Expr half = sym::floor_div(x.size(dim), 2);
  return {narrow(x, dim, 0, half), narrow(x, dim, half, half)};
}

Value gated_linear(Value x, int64_t dim) {
  const auto [signal, logits] = halves(x, dim);
  return signal * sigmoid(logits);
}

Value gated_linear_backward(const Site& site, Value grad, Value x, int64_t dim) {
  decline_unless(!x.is_empty());
  const auto [signal, logits] = halves(x, dim);
  const Value gate = sigmoid(logits).to(site.promoted()).widened();
  return cat(std::array{gate * grad, (1 - gate) * gate * signal * grad}, dim);
}

/// Unlike `clamp`, it converts its bounds to the dtype of x.
Value hard_tanh(Value x, const Scalar& low, const Scalar& high) { return clamp_by_numbers(x, low, high, x.dtype()); }

Value replace_low(const Site& site, Value x, const Scalar& limit, const Scalar& value) {
  return where(x <= limit, fitting(value, site.promoted()), x);
}

Value hard_shrink(Value x, const Scalar& lambda) { return where(abs(x) <= fill_value(lambda, x.dtype()), 0, x); }

Value soft_shrink(Value x, const Scalar& lambda) {
  decline_unless(lambda >= 0 && to_float(lambda) <= largest_finite(x.dtype()));
  return where(abs(x) <= x.constant(lambda), 0, x - copysign(x.constant(lambda), x));
}

Value shrink_backward(Value grad, Value x, const Scalar& lambda) {
  return where(abs(x) > fill_value(lambda, x.dtype()), grad, 0);
}

void add_activation_gradients(Table& table) {
  table.pointwise("threshold_backward", Common,
                  [](Value grad, Value x, const Scalar& limit) { return where(x <= limit, 0, grad); });
  table.pointwise("sigmoid_backward", Common, [](Value grad, Value y) { return grad * (1 - y) * y; });
  table.pointwise("tanh_backward", Common, [](Value grad, Value y) { return grad * tanh_slope(y); });
  table.pointwise("leaky_relu_backward", Common, leaky_relu_backward);
  table.pointwise("_prelu_kernel_backward", Common, prelu_backward);
  table.pointwise("gelu_backward", Common, gelu_backward);
  table.pointwise("silu_backward", Common, silu_backward);
  table.pointwise("mish_backward", Common, mish_backward);
  table.pointwise("elu_backward", Common, elu_backward);
  table.pointwise("softplus_backward", Common, softplus_backward);
  table.pointwise("hardsigmoid_backward", Common, [](Value grad, Value x) { return where(abs(x) < 3, grad / 6, 0); });
  table.pointwise("hardswish_backward", Common,
                  [](Value grad, Value x) { return where(x <= -3, 0, where(x >= 3, grad, grad * (x / 3 + 0.5))); });
  table.pointwise("hardtanh_backward", Common, [](Value grad, Value x, const Scalar& low, const Scalar& high) {
    return where((x > low) & (x < high), grad, 0);
  });
  table.pointwise("log_sigmoid_backward", Common, log_sigmoid_backward);
  table.pointwise("logit_backward", Common, logit_backward);
  table.add("hardshrink_backward softshrink_backward", shrink_backward);
  table.pointwise("glu_backward", Common, gated_linear_backward);
  table.add("native_dropout_backward",
            [](Value grad, Value mask, double scale) { return grad * mask.to(grad.dtype()) * scale; });
}

}  // namespace

Value exact_gelu(Value x) { return x * 0.5 * gelu_gate(x); }

void add_activations(Table& table) {
  add_activation_gradients(table);
  table.pointwise("relu", Common, [](Value x) { return at_least(x, 0); });
  table.pointwise("leaky_relu", Common, [](Value x, const Scalar& slope) { return leaky_relu(x, slope); });
  table.pointwise("_prelu_kernel", Common, leaky_relu);
  table.pointwise("gelu", Common, gelu);
  table.pointwise("silu", Common, [](Value x) { return x / (1 + exp(-x)); });
  table.pointwise("mish", Common, [](Value x) { return x * mish_gate(x); });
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
  table.pointwise("glu", Common, gated_linear);
}

}  // namespace fusee::ops
