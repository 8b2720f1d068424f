// The operations on numbers, with the results and the exceptions of Python and of its `math` module.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "sym/number.h"

namespace fusee::sym {

// clang-format off
enum class Function : uint8_t {
  Copy,  ///< Applied in a scope, it guards that its operand can be computed within 64 bits.
  // Operators and built-in functions. Round takes one operand, and RoundTo two.
  Add, Sub, Mul, TrueDiv, FloorDiv, Mod, Pow, Neg, Abs, Round, RoundTo, ToFloat,
  /// Of two operands of one kind, and the first unless the second is less, or greater.
  Min, Max,
  Eq, Ne, Lt, Le,
  /// Bitwise, and a bool if the operands are. Not is logical.
  And, Or, Xor, Not, Shl, Shr,
  // The functions of `math` with these names. MathPow is `math.pow`, and LogBase `math.log` with a base.
  Floor, Ceil, Trunc, IsNan, IsInf, IsFinite, Fabs, CopySign, Fmod, Remainder, MathPow, Sqrt, Cbrt, Isqrt, Gcd,
  Exp, Exp2, Expm1, Log, LogBase, Log2, Log10, Log1p, Ldexp, NextAfter,
  Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf, Erfc, Degrees, Radians,
  /// The nearest float32, as a float. It lets a NumPy float32 round as it does.
  ToSingle,
};
// clang-format on

/// As "floor_div".
std::string_view name_of(Function function);
std::optional<Function> function_named(std::string_view name);

/// For one or two constant operands. Nothing where Python raises, or gives a complex number or an int past 64 bits.
/// The kind of the result depends on the operands' kinds alone, except that an int to a negative power is a float.
std::optional<Number> compute(Function function, std::span<const Number> operands);

}  // namespace fusee::sym
