#include "ops/limits.h"

namespace fusee::ops {
namespace {

int64_t largest_integer(ScalarType dtype) {
  const size_t bits = 8 * c10::elementSize(dtype) - (c10::isSignedType(dtype) ? 1 : 0);
  return static_cast<int64_t>((uint64_t{1} << bits) - 1);
}

bool fits_float(const Scalar& number, ScalarType dtype) {
  if (dtype == c10::kDouble || (dtype != c10::kHalf && !number.is_float())) return true;
  const Scalar magnitude = abs(to_float(number));
  const bool is_beyond = magnitude > largest_finite(dtype);
  return !is_beyond || magnitude == kInfinity;
}

bool fits_integer(const Scalar& number, ScalarType dtype) {
  const int64_t largest = largest_integer(dtype);
  if (number.is_float()) return number >= to_float(lowest(dtype)) && number < static_cast<double>(largest) + 1;
  // Eager lets a negative int wrap into an unsigned type.
  return dtype == c10::kLong || (number <= largest && number >= (c10::isSignedType(dtype) ? -largest - 1 : -largest));
}

}  // namespace

double largest_finite(ScalarType dtype) {
  if (dtype == c10::kHalf) return std::numeric_limits<c10::Half>::max();
  if (dtype == c10::kBFloat16) return std::numeric_limits<c10::BFloat16>::max();
  return dtype == c10::kFloat ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

Scalar highest(ScalarType dtype) {
  if (c10::isFloatingType(dtype)) return kInfinity;
  return dtype == c10::kBool ? Scalar(true) : Scalar(largest_integer(dtype));
}

Scalar lowest(ScalarType dtype) {
  if (c10::isFloatingType(dtype)) return -kInfinity;
  return c10::isSignedType(dtype) ? -largest_integer(dtype) - 1 : 0;
}

Value narrowed(Value places, const Expr& most) {
  return Scalar(places.graph(), most) < highest(c10::kInt) ? places.to(c10::kInt) : places;
}

Scalar fitting(const Scalar& number, ScalarType dtype) {
  if (dtype == c10::kBool) return number;
  decline_unless(c10::isFloatingType(dtype) ? fits_float(number, dtype) : fits_integer(number, dtype));
  return number;
}

Value fill_value(Value value, ScalarType dtype) {
  if (value.is_number()) return Value(fitting(value.number(), dtype)).to(dtype);
  decline_unless(value.dtype() == dtype || (dtype != c10::kHalf && c10::promoteTypes(value.dtype(), dtype) == dtype));
  return value.to(dtype);
}

}  // namespace fusee::ops
