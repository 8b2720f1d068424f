#include "sym/python_arithmetic.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <numeric>
#include <string_view>

namespace fusee::sym::python {
namespace {

// Rounding to more decimals changes no float, and rounding to fewer makes each one zero.
constexpr int64_t kMostDecimals = 323;
constexpr int64_t kFewestDecimals = -308;
// Likewise for an int of 64 bits.
constexpr int64_t kFewestIntDecimals = -19;
// Scaling by this power of two takes any float out of range.
constexpr int64_t kLargestExponent = 4096;

using Text = std::array<char, kMostDecimals - kFewestDecimals + 8>;

uint64_t magnitude(int64_t a) { return a < 0 ? -static_cast<uint64_t>(a) : a; }

/// Whether C's remainder, which has the dividend's sign, is a whole divisor away from Python's.
template <class T>
bool wraps(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0);
}

/// The conversion is exact but for one rounding, with ties to even.
std::string_view to_decimal(Text& text, double a, std::chars_format format, int64_t precision) {
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), a, format, static_cast<int>(precision)).ptr};
}

std::optional<double> from_decimal(std::string_view digits) {
  double value = 0;
  const bool fits = std::from_chars(digits.data(), digits.data() + digits.size(), value).ec == std::errc();
  return fits ? std::optional(value) : std::nullopt;
}

/// Rounds `a`, which is not negative, to a multiple of ten to the power of `zeros`.
std::optional<double> round_to_tens(double a, int64_t zeros) {
  Text text;
  const std::string_view whole = to_decimal(text, std::trunc(a), std::chars_format::fixed, 0);
  const int64_t kept = std::ssize(whole) - zeros;
  if (kept > 0) return from_decimal(to_decimal(text, a, std::chars_format::scientific, kept - 1));

  const bool has_more = whole.find_first_not_of('0', 1) != std::string_view::npos || a != std::trunc(a);
  const bool is_over_half = whole[0] > '5' || (whole[0] == '5' && has_more);
  if (kept < 0 || !is_over_half) return 0.0;
  Text power{'1', 'e'};
  return from_decimal({power.data(), std::to_chars(&power[2], power.data() + power.size(), zeros).ptr});
}

}  // namespace

std::optional<double> true_div(int64_t a, int64_t b) {
  if (a == 0 || b == 0 || (magnitude(a) | magnitude(b)) >> 53 == 0) {
    return true_div(static_cast<double>(a), static_cast<double>(b));
  }
  // The quotient gets 64 bits or more, and its last bit tells of any remainder, so that it rounds as the exact one.
  const int shift = 64 + std::countl_zero(magnitude(a));
  const auto dividend = static_cast<unsigned __int128>(magnitude(a)) << shift;
  const auto quotient = (dividend / magnitude(b)) | (dividend % magnitude(b) == 0 ? 0 : 1);
  const double size = std::ldexp(static_cast<double>(quotient), -shift);
  return (a < 0) == (b < 0) ? size : -size;
}

std::optional<int64_t> floor_div(int64_t a, int64_t b) {
  if (b == 0) return std::nullopt;
  if (b == -1) return narrow(-Wide{a});
  return a / b - (wraps(a % b, b) ? 1 : 0);
}

std::optional<int64_t> mod(int64_t a, int64_t b) {
  if (b == 0) return std::nullopt;
  if (b == -1) return 0;
  return a % b + (wraps(a % b, b) ? b : 0);
}

std::optional<int64_t> pow(int64_t base, int64_t exponent) {
  if (exponent < 0) return std::nullopt;
  int64_t power = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(power, base, &power)) return std::nullopt;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return std::nullopt;
  }
  return power;
}

std::optional<int64_t> shift_left(int64_t a, int64_t count) {
  if (count < 0) return std::nullopt;
  return narrow(Wide{a} << std::min<int64_t>(count, 64));
}

std::optional<int64_t> shift_right(int64_t a, int64_t count) {
  if (count < 0) return std::nullopt;
  return a >> std::min<int64_t>(count, 63);
}

std::optional<int64_t> round_to(int64_t a, int64_t digits) {
  if (digits < kFewestIntDecimals) return 0;
  Wide unit = 1;
  for (; digits < 0; ++digits) unit *= 10;
  Wide count = magnitude(a) / unit;
  const Wide twice_rest = 2 * (magnitude(a) % unit);
  if (twice_rest > unit || (twice_rest == unit && count % 2 == 1)) ++count;
  return narrow((a < 0 ? -count : count) * unit);
}

std::optional<int64_t> isqrt(int64_t a) {
  if (a < 0) return std::nullopt;
  auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(a))) + 1;
  while (Wide{root} * root > a) --root;
  return root;
}

std::optional<int64_t> gcd(int64_t a, int64_t b) { return narrow(std::gcd(magnitude(a), magnitude(b))); }

std::optional<double> true_div(double a, double b) { return b == 0 ? std::nullopt : std::optional(a / b); }

std::optional<double> floor_div(double a, double b) {
  if (b == 0) return std::nullopt;
  // Flooring a / b would not do: 1.0 / 0.1 rounds up to ten, though only nine tenths fit.
  const double remainder = std::fmod(a, b);
  const double quotient = (a - remainder) / b - (wraps(remainder, b) ? 1 : 0);
  if (quotient == 0) return std::copysign(0.0, a / b);
  const double below = std::floor(quotient);
  return quotient - below > 0.5 ? below + 1 : below;
}

std::optional<double> mod(double a, double b) {
  if (b == 0) return std::nullopt;
  const double remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(0.0, b);
  return wraps(remainder, b) ? remainder + b : remainder;
}

std::optional<double> pow(double base, double exponent) { return vet(std::pow(base, exponent), base, exponent); }

std::optional<double> round_to(double a, int64_t digits) {
  if (!std::isfinite(a) || digits > kMostDecimals) return a;
  if (digits < kFewestDecimals) return std::copysign(0.0, a);
  Text text;
  const std::optional<double> size =
      digits < 0 ? round_to_tens(std::fabs(a), -digits)
                 : from_decimal(to_decimal(text, std::fabs(a), std::chars_format::fixed, digits));
  return size ? std::optional(std::copysign(*size, a)) : std::nullopt;
}

std::optional<double> log(double a, double base) {
  if (a <= 0 || base <= 0) return std::nullopt;
  return true_div(std::log(a), std::log(base));
}

std::optional<double> ldexp(double a, int64_t exponent) {
  return vet(std::ldexp(a, static_cast<int>(std::clamp(exponent, -kLargestExponent, kLargestExponent))), a);
}

std::optional<int64_t> to_int(double whole) {
  return whole >= -0x1p63 && whole < 0x1p63 ? std::optional(static_cast<int64_t>(whole)) : std::nullopt;
}

std::optional<double> vet(double result, double a, double b) {
  if (std::isnan(result) && !std::isnan(a) && !std::isnan(b)) return std::nullopt;
  if (std::isinf(result) && std::isfinite(a) && std::isfinite(b)) return std::nullopt;
  return result;
}

}  // namespace fusee::sym::python
