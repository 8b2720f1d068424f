// The SymInts, SymFloats and symbolic Scalars of a C++ call, each of which travels as a Scalar.
#pragma once

#include <c10/core/Scalar.h>

#include <vector>

#include "runtime/tensors.h"
#include "sym/number.h"
#include "trace/symbolic/symbols.h"

namespace fusee::api {

using Scalars = c10::SmallVector<c10::Scalar, 4>;

/// A symbol gives its value, and its owner guards that.
sym::Number constant_of(const c10::Scalar& scalar);
sym::Number number_in(const c10::Scalar& scalar, tracing::Symbols& symbols);
c10::Scalar scalar_for(const sym::Number& number, tracing::Symbols& symbols);

/// The numbers among a trace's arguments or results. The symbolic ones have a word in each call.
class NumberPattern {
 public:
  NumberPattern() = default;
  explicit NumberPattern(std::vector<sym::Number> numbers) : numbers_(std::move(numbers)) {}

  /// Whether `scalars`, which are as many, have the same kinds and constants. Appends the others' words.
  bool match(const Scalars& scalars, runtime::Words& words) const;
  const std::vector<sym::Number>& numbers() const { return numbers_; }
  Scalars fill(const runtime::Words& words) const;

 private:
  std::vector<sym::Number> numbers_;
};

}  // namespace fusee::api
