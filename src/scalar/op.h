// The operations on single elements, shared by the graph and the loop nests. Their semantics are eager's:
//
// - Floats follow IEEE 754: NaN, infinities and signed zeros are kept, and no two operations are contracted.
// - Integers wrap around at their own width. On bool, Add and Max are "or"; Mul and Min are "and".
// - Nothing promotes: the operands have one type (but for Select's condition), and so has the result (but for casts
//   and comparisons).
// - Every operation is total. Where eager raises, the lowering states a requirement beside the operation.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace fusee::scalar {

enum class Op : uint8_t {
  Cast,     ///< As C++ converts; to bool it is `x != 0`. A cast to the same type is a copy.
  Bitcast,  ///< Between types of one size.
  Neg,
  Abs,
  Not,  ///< Bitwise; logical on bool.
  Add,
  Sub,
  Mul,
  Div,  ///< Integers truncate; a zero divisor gives any value, and `min / -1` wraps.
  Rem,  ///< With the sign of the dividend, as C's `%` and `fmod`.
  Min,  ///< NaN if either operand is.
  Max,
  And,
  Or,
  Xor,
  Shl,  ///< A count that is negative or past the width shifts everything out.
  Shr,
  Eq,
  Ne,
  Lt,
  Le,
  Select,  ///< (condition, if true, if false)
  // Floats only, from here on.
  Fma,
  CopySign,
  Sqrt,
  Floor,
  Ceil,
  Trunc,
  Round,  ///< Ties to even.
  // The functions of <cmath>, with its special cases.
  Exp,
  Exp2,
  Expm1,
  Log,
  Log2,
  Log10,
  Log1p,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Erfc,
  Lgamma,
  Atan2,
  Pow,
  Hypot,
};

struct OpInfo {
  std::string_view name;
  int arity;
  int cost;  ///< Roughly, in vector instructions.
};

inline constexpr auto kOps = std::to_array<OpInfo>({
    {"cast", 1, 1},  {"bitcast", 1, 0}, {"neg", 1, 1},      {"abs", 1, 1},    {"not", 1, 1},    {"add", 2, 1},
    {"sub", 2, 1},   {"mul", 2, 1},     {"div", 2, 8},      {"rem", 2, 30},   {"min", 2, 2},    {"max", 2, 2},
    {"and", 2, 1},   {"or", 2, 1},      {"xor", 2, 1},      {"shl", 2, 2},    {"shr", 2, 2},    {"eq", 2, 1},
    {"ne", 2, 1},    {"lt", 2, 1},      {"le", 2, 1},       {"select", 3, 1}, {"fma", 3, 1},    {"copysign", 2, 1},
    {"sqrt", 1, 10}, {"floor", 1, 1},   {"ceil", 1, 1},     {"trunc", 1, 1},  {"round", 1, 1},  {"exp", 1, 12},
    {"exp2", 1, 10}, {"expm1", 1, 22},  {"log", 1, 15},     {"log2", 1, 16},  {"log10", 1, 16}, {"log1p", 1, 30},
    {"sin", 1, 20},  {"cos", 1, 20},    {"tan", 1, 36},     {"asin", 1, 36},  {"acos", 1, 36},  {"atan", 1, 30},
    {"sinh", 1, 36}, {"cosh", 1, 30},   {"tanh", 1, 15},    {"asinh", 1, 56}, {"acosh", 1, 56}, {"atanh", 1, 44},
    {"erf", 1, 17},  {"erfc", 1, 50},   {"lgamma", 1, 200}, {"atan2", 2, 44}, {"pow", 2, 80},   {"hypot", 2, 28},
});
static_assert(kOps.size() == static_cast<size_t>(Op::Hypot) + 1);

constexpr const OpInfo& info(Op op) { return kOps.at(static_cast<size_t>(op)); }
constexpr bool is_comparison(Op op) { return op >= Op::Eq && op <= Op::Le; }
constexpr bool is_float_only(Op op) { return op >= Op::Fma; }
constexpr bool is_math_function(Op op) { return op >= Op::Exp; }

constexpr std::optional<Op> op_named(std::string_view name) {
  const auto* found = std::ranges::find(kOps, name, &OpInfo::name);
  return found == kOps.end() ? std::nullopt : std::optional(static_cast<Op>(found - kOps.begin()));
}

}  // namespace fusee::scalar
