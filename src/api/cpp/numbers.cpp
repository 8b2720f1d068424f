#include "api/cpp/numbers.h"

#include "support/scalar_of.h"

namespace fusee::api {
namespace {

c10::SymNode node_in(const c10::Scalar& symbolic) {
  if (symbolic.isSymFloat()) return symbolic.toSymFloat().toSymNodeImpl();
  return symbolic.isSymInt() ? symbolic.toSymInt().toSymNode() : symbolic.toSymBool().toSymNodeImpl();
}

}  // namespace

sym::Number constant_of(const c10::Scalar& scalar) {
  if (scalar.isFloatingPoint()) return scalar.toDouble();
  if (scalar.isBoolean()) return scalar.toBool();
  return scalar.toLong();
}

sym::Number number_in(const c10::Scalar& scalar, tracing::Symbols& symbols) {
  const std::optional<sym::Number> number = scalar.isSymbolic() ? symbols.number_in(node_in(scalar)) : std::nullopt;
  return number ? *number : constant_of(scalar);
}

c10::Scalar scalar_for(const sym::Number& number, tracing::Symbols& symbols) {
  if (number.is_constant()) return scalar_of(number.kind(), number.word().value());
  if (number.is_float()) return c10::SymFloat(symbols.node(number));
  return c10::SymInt(symbols.node(number));
}

bool NumberPattern::match(const Scalars& scalars, runtime::Words& words) const {
  for (size_t i = 0; i < numbers_.size(); ++i) {
    const sym::Number given = constant_of(scalars[i]);
    if (numbers_[i].is_constant() ? given != numbers_[i] : given.kind() != numbers_[i].kind()) return false;
    if (!numbers_[i].is_constant()) words.push_back(given.word().value());
  }
  return true;
}

Scalars NumberPattern::fill(const runtime::Words& words) const {
  Scalars scalars;
  const int64_t* next = words.begin();
  for (const sym::Number& number : numbers_) {
    scalars.push_back(scalar_of(number.kind(), number.is_constant() ? number.word().value() : *next++));
  }
  return scalars;
}

}  // namespace fusee::api
