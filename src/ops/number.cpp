#include "ops/number.h"

#include <c10/util/TypeCast.h>

namespace fusee::ops {
namespace {

template <class Element, class Held>
Number stored_as(const Number& number) {
  return std::visit([](auto value) { return static_cast<Held>(c10::convert<Element>(value)); }, number);
}

}  // namespace

std::optional<Number> number_of(const c10::Scalar& scalar) {
  switch (scalar.type()) {
    case c10::kBool: return scalar.toBool();
    case c10::kLong: return scalar.toLong();
    case c10::kDouble: return scalar.toDouble();
    default: return std::nullopt;
  }
}

Number number_of(const sym::Number& number) {
  if (number.is_float()) return number.to_double();
  const int64_t value = number.word().value();
  return number.kind() == sym::Number::Kind::Bool ? Number(value != 0) : Number(value);
}

c10::IValue to_ivalue(const Number& number) {
  return std::visit([](auto value) { return c10::IValue(value); }, number);
}

Number convert(const Number& number, c10::ScalarType dtype) {
  switch (dtype) {
    case c10::kBool: return stored_as<bool, bool>(number);
    case c10::kByte: return stored_as<uint8_t, int64_t>(number);
    case c10::kChar: return stored_as<int8_t, int64_t>(number);
    case c10::kShort: return stored_as<int16_t, int64_t>(number);
    case c10::kInt: return stored_as<int32_t, int64_t>(number);
    case c10::kLong: return stored_as<int64_t, int64_t>(number);
    case c10::kHalf: return stored_as<c10::Half, double>(number);
    case c10::kBFloat16: return stored_as<c10::BFloat16, double>(number);
    case c10::kFloat: return stored_as<float, double>(number);
    default: return stored_as<double, double>(number);
  }
}

}  // namespace fusee::ops
