// The table of functions. `compute` and the calculator run the same routines, so they cannot disagree.
#include "sym/function.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "sym/python_arithmetic.h"
#include "sym/routine.h"

namespace fusee::sym {
namespace {

using python::narrow;
using python::to_int;
using python::vet;
using python::Wide;

/// Holds every int and every float, so that the two compare as in Python.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

struct Row {
  Function function;
  std::string_view name;
  Routine (*routine)(std::span<const Number> operands);
};

template <class... Lambdas>
constexpr Row row(Function function, std::string_view name, Lambdas... /*overloads*/) {
  return {function, name, routines::first_fit<Lambdas...>};
}

constexpr auto kSameInt = [](int64_t a) { return a; };
constexpr auto kSameFloat = [](double a) { return a; };
constexpr auto kFloatPower = [](double a, double b) { return python::pow(a, b); };
template <class T>
constexpr auto kLesser = [](T a, T b) { return std::min(a, b); };
template <class T>
constexpr auto kGreater = [](T a, T b) { return std::max(a, b); };

using enum Function;

// clang-format off
constexpr std::array kRows{
    row(Copy, "copy", [](bool a) { return a; }, kSameInt, kSameFloat),
    row(Add, "add", [](int64_t a, int64_t b) { return narrow(Wide{a} + b); }, [](double a, double b) { return a + b; }),
    row(Sub, "sub", [](int64_t a, int64_t b) { return narrow(Wide{a} - b); }, [](double a, double b) { return a - b; }),
    row(Mul, "mul", [](int64_t a, int64_t b) { return narrow(Wide{a} * b); }, [](double a, double b) { return a * b; }),
    row(TrueDiv, "true_div", [](int64_t a, int64_t b) { return python::true_div(a, b); },
                             [](double a, double b) { return python::true_div(a, b); }),
    row(FloorDiv, "floor_div", [](int64_t a, int64_t b) { return python::floor_div(a, b); },
                               [](double a, double b) { return python::floor_div(a, b); }),
    row(Mod, "mod", [](int64_t a, int64_t b) { return python::mod(a, b); },
                    [](double a, double b) { return python::mod(a, b); }),
    row(Pow, "pow", [](int64_t a, int64_t b) { return python::pow(a, b); }, kFloatPower),
    row(Neg, "neg", [](int64_t a) { return narrow(-Wide{a}); }, [](double a) { return -a; }),
    row(Abs, "abs", [](int64_t a) { return narrow(a < 0 ? -Wide{a} : a); }, [](double a) { return std::fabs(a); }),
    row(Round, "round", kSameInt, [](double a) { return to_int(std::nearbyint(a)); }),
    row(RoundTo, "round_to", [](int64_t a, int64_t digits) { return python::round_to(a, digits); },
                             [](double a, int64_t digits) { return python::round_to(a, digits); }),
    row(ToFloat, "to_float", kSameFloat),
    row(Min, "min", kLesser<bool>, kLesser<int64_t>, kLesser<double>),
    row(Max, "max", kGreater<bool>, kGreater<int64_t>, kGreater<double>),
    row(Eq, "eq", [](Exact a, Exact b) { return a == b; }),
    row(Ne, "ne", [](Exact a, Exact b) { return a != b; }),
    row(Lt, "lt", [](Exact a, Exact b) { return a < b; }),
    row(Le, "le", [](Exact a, Exact b) { return a <= b; }),
    row(And, "and", [](bool a, bool b) { return a && b; }, [](int64_t a, int64_t b) { return a & b; }),
    row(Or, "or", [](bool a, bool b) { return a || b; }, [](int64_t a, int64_t b) { return a | b; }),
    row(Xor, "xor", [](bool a, bool b) { return a != b; }, [](int64_t a, int64_t b) { return a ^ b; }),
    row(Not, "not", [](double a) { return a == 0; }),
    row(Shl, "shl", [](int64_t a, int64_t count) { return python::shift_left(a, count); }),
    row(Shr, "shr", [](int64_t a, int64_t count) { return python::shift_right(a, count); }),
    row(Floor, "floor", kSameInt, [](double a) { return to_int(std::floor(a)); }),
    row(Ceil, "ceil", kSameInt, [](double a) { return to_int(std::ceil(a)); }),
    row(Trunc, "trunc", kSameInt, [](double a) { return to_int(std::trunc(a)); }),
    row(IsNan, "is_nan", [](double a) { return std::isnan(a); }),
    row(IsInf, "is_inf", [](double a) { return std::isinf(a); }),
    row(IsFinite, "is_finite", [](double a) { return std::isfinite(a); }),
    row(Fabs, "fabs", [](double a) { return std::fabs(a); }),
    row(CopySign, "copy_sign", [](double a, double b) { return std::copysign(a, b); }),
    row(Fmod, "fmod", [](double a, double b) { return vet(std::fmod(a, b), a, b); }),
    row(Remainder, "remainder", [](double a, double b) { return vet(std::remainder(a, b), a, b); }),
    row(MathPow, "math_pow", kFloatPower),
    row(Sqrt, "sqrt", [](double a) { return vet(std::sqrt(a), a); }),
    row(Cbrt, "cbrt", [](double a) { return std::cbrt(a); }),
    row(Isqrt, "isqrt", [](int64_t a) { return python::isqrt(a); }),
    row(Gcd, "gcd", [](int64_t a, int64_t b) { return python::gcd(a, b); }),
    row(Exp, "exp", [](double a) { return vet(std::exp(a), a); }),
    row(Exp2, "exp2", [](double a) { return vet(std::exp2(a), a); }),
    row(Expm1, "expm1", [](double a) { return vet(std::expm1(a), a); }),
    row(Log, "log", [](double a) { return vet(std::log(a), a); }),
    row(LogBase, "log_base", [](double a, double base) { return python::log(a, base); }),
    row(Log2, "log2", [](double a) { return vet(std::log2(a), a); }),
    row(Log10, "log10", [](double a) { return vet(std::log10(a), a); }),
    row(Log1p, "log1p", [](double a) { return vet(std::log1p(a), a); }),
    row(Ldexp, "ldexp", [](double a, int64_t exponent) { return python::ldexp(a, exponent); }),
    row(NextAfter, "next_after", [](double a, double b) { return std::nextafter(a, b); }),
    row(Sin, "sin", [](double a) { return vet(std::sin(a), a); }),
    row(Cos, "cos", [](double a) { return vet(std::cos(a), a); }),
    row(Tan, "tan", [](double a) { return vet(std::tan(a), a); }),
    row(Asin, "asin", [](double a) { return vet(std::asin(a), a); }),
    row(Acos, "acos", [](double a) { return vet(std::acos(a), a); }),
    row(Atan, "atan", [](double a) { return std::atan(a); }),
    row(Atan2, "atan2", [](double a, double b) { return std::atan2(a, b); }),
    row(Sinh, "sinh", [](double a) { return vet(std::sinh(a), a); }),
    row(Cosh, "cosh", [](double a) { return vet(std::cosh(a), a); }),
    row(Tanh, "tanh", [](double a) { return std::tanh(a); }),
    row(Asinh, "asinh", [](double a) { return std::asinh(a); }),
    row(Acosh, "acosh", [](double a) { return vet(std::acosh(a), a); }),
    row(Atanh, "atanh", [](double a) { return vet(std::atanh(a), a); }),
    row(Erf, "erf", [](double a) { return std::erf(a); }),
    row(Erfc, "erfc", [](double a) { return std::erfc(a); }),
    row(Degrees, "degrees", [](double a) { return a * (180 / std::numbers::pi); }),
    row(Radians, "radians", [](double a) { return a * (std::numbers::pi / 180); }),
    row(ToSingle, "to_single", [](double a) { return static_cast<float>(a); }),
};
// clang-format on

static_assert(kRows.size() == static_cast<size_t>(ToSingle) + 1);
static_assert(std::ranges::is_sorted(kRows, {}, &Row::function));

const Row& row_of(Function function) { return kRows[static_cast<size_t>(function)]; }

}  // namespace

std::string_view name_of(Function function) { return row_of(function).name; }

std::optional<Function> function_named(std::string_view name) {
  const auto* found = std::ranges::find(kRows, name, &Row::name);
  return found == kRows.end() ? std::nullopt : std::optional(found->function);
}

Routine routine_of(Function function, std::span<const Number> operands) { return row_of(function).routine(operands); }

std::optional<Number> compute(Function function, std::span<const Number> operands) {
  if (function == Pow && operands.back().to_double() < 0) function = MathPow;
  const Routine routine = routine_of(function, operands);
  int64_t word = 0;
  if (!routine.run || !routine.run(operands.front().word().value(), operands.back().word().value(), word)) {
    return std::nullopt;
  }
  return Number(routine.kind, word);
}

}  // namespace fusee::sym
