// A single number, and the value that it has in each dtype.
#pragma once

#include <ATen/core/ivalue.h>

#include <variant>

#include "sym/number.h"

namespace fusee::ops {

using Number = std::variant<bool, int64_t, double>;

/// Nothing for a complex number, and for an integer past int64.
std::optional<Number> number_of(const c10::Scalar& scalar);
/// Throws NotConstant.
Number number_of(const sym::Number& number);
c10::IValue to_ivalue(const Number& number);

/// What an element of a native `dtype` holds once `number` is cast to it: integers wrap, floats round.
Number convert(const Number& number, c10::ScalarType dtype);

}  // namespace fusee::ops
