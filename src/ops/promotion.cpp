#include "ops/promotion.h"

#include <c10/core/DefaultDtype.h>

namespace fusee::ops {
namespace {

int category(ScalarType dtype) {
  if (dtype == c10::kBool) return 0;
  return c10::isFloatingType(dtype) ? 2 : 1;
}

int precedence(const Value& operand) {
  if (operand.is_number()) return 0;
  return operand.rank() == 0 ? 1 : 2;
}

}  // namespace

ScalarType promote(std::span<const Value> operands, Promotion promotion) {
  // The highest category decides; within it, the operands of the highest precedence do.
  std::pair<int, int> strongest{-1, -1};
  ScalarType dtype = c10::kBool;
  for (const Value& operand : operands) {
    const std::pair strength{category(operand.dtype()), precedence(operand)};
    if (strength == strongest) dtype = c10::promoteTypes(dtype, operand.dtype());
    if (strength > strongest) dtype = operand.dtype();
    strongest = std::max(strongest, strength);
  }
  return promotion == Promotion::Float && !c10::isFloatingType(dtype) ? c10::get_default_dtype_as_scalartype() : dtype;
}

std::pair<Value, Value> promoted(Value a, Value b) {
  const ScalarType dtype = promote(std::array{a, b});
  return {a.to(dtype), b.to(dtype)};
}

}  // namespace fusee::ops
