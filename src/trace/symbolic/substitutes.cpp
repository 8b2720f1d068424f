#include "trace/symbolic/substitutes.h"

#include <cmath>

#include "graph/type.h"
#include "trace/symbolic/numbers.h"

namespace fusee::tracing {
namespace {

/// `is_nonzero` reads a number, which would be guarded by its value, only to give a truth.
bool ask_only_truth(torch::jit::Stack& stack) {
  const at::Tensor& operand = stack.back().toTensor();
  if (operand.scalar_type() == c10::kBool || !graph::native_dtype(operand.scalar_type())) return false;
  stack.back() = operand.ne(0).is_nonzero();
  return true;
}

/// ATen multiplies in double, and truncates.
c10::SymInt scale_size(Symbols& symbols, const c10::SymInt& size, double scale) {
  constexpr double kLargestExactScale = 32;
  if (scale == std::trunc(scale) && std::abs(scale) <= kLargestExactScale) return size * static_cast<int64_t>(scale);
  const sym::Number number = size.is_heap_allocated() ? *symbols.number_in(size.toSymNode()) : size.expect_int();
  const std::optional<sym::Number> product = symbols.scope().apply(sym::Function::Mul, {number, scale});
  const std::optional<sym::Number> scaled = product ? symbols.scope().apply(sym::Function::Trunc, {*product}) : product;
  TORCH_CHECK(scaled, "the scaled size is out of range");
  return sym_int(symbols, scaled->word());
}

/// The `vec` overloads of the upsampling operators take (input, sizes?, ..., scales?), and ask for all of the input's
/// sizes as plain ints. The main overloads take (input, sizes, ..., one scale? per dimension).
bool upsample_by_sizes(Symbols& symbols, const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const c10::OperatorHandle main = c10::Dispatcher::singleton().findSchemaOrThrow(op.operator_name().name.c_str(), "");
  const std::span<c10::IValue> arguments = std::span(stack).last(op.schema().arguments().size());
  const size_t rank = main.schema().arguments().size() + 1 - arguments.size();
  const at::Tensor input = arguments[0].toTensor();
  const bool has_scales = !arguments.back().isNone();
  const std::vector<double> scales = has_scales ? arguments.back().toDoubleVector() : std::vector<double>();
  const size_t given = arguments[1].isNone() ? scales.size() : arguments[1].toListRef().size();
  if (std::cmp_not_equal(input.dim(), rank + 2) || given != rank || has_scales != arguments[1].isNone()) return false;

  if (has_scales) {
    std::vector<c10::SymInt> sizes;
    sizes.reserve(rank);
    for (size_t dim = 0; dim < rank; ++dim)
      sizes.push_back(scale_size(symbols, input.sym_sizes()[dim + 2], scales[dim]));
    arguments[1] = sizes;
  }
  stack.pop_back();
  for (size_t dim = 0; dim < rank; ++dim) stack.push_back(has_scales ? c10::IValue(scales[dim]) : c10::IValue());
  main.callBoxed(stack);
  return true;
}

/// ATen takes its fused attention, whose result has other strides, only where it can see without asking that the mask
/// broadcasts. So that is asked first.
void settle_attention_mask(std::span<const c10::IValue> arguments) {
  if (!arguments[3].isTensor() || !arguments[3].toTensor().defined()) return;
  const at::Tensor& query = arguments[0].toTensor();
  const at::Tensor& key = arguments[1].toTensor();
  const at::Tensor& mask = arguments[3].toTensor();
  if (key.dim() < 2 || query.dim() < mask.dim()) return;
  for (int64_t dim = -mask.dim(); dim < 0; ++dim) {
    const c10::SymInt size = mask.sym_size(dim);
    if (size.is_symbolic() && size != (dim == -1 ? key.sym_size(-2) : query.sym_size(dim)))
      size.guard_int(__FILE__, __LINE__);
  }
}

}  // namespace

bool run_substitute(Symbols& symbols, const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const auto& [name, overload] = op.operator_name();
  if (name == "aten::is_nonzero") return ask_only_truth(stack);
  if (name == "aten::scaled_dot_product_attention")
    settle_attention_mask(std::span(stack).last(op.schema().arguments().size()));
  const bool upsamples =
      overload == "vec" && (name.starts_with("aten::upsample_") || name.starts_with("aten::_upsample_"));
  return upsamples && !op.hasKernelForDispatchKey(c10::DispatchKey::AutocastCPU) &&
         upsample_by_sizes(symbols, op, stack);
}

}  // namespace fusee::tracing
