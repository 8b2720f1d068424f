// Python's arithmetic, where it is not that of C++. For the files of this folder only.
//
// Each function gives nothing where Python raises, or where its result is complex or an int past 64 bits.
#pragma once

#include <cstdint>
#include <optional>

namespace fusee::sym::python {

using Wide = __int128;

inline std::optional<int64_t> narrow(Wide value) {
  const auto low = static_cast<int64_t>(value);
  return low == value ? std::optional(low) : std::nullopt;
}

/// Rounds once, though the operands may have more digits than a float.
std::optional<double> true_div(int64_t a, int64_t b);
std::optional<int64_t> floor_div(int64_t a, int64_t b);
std::optional<int64_t> mod(int64_t a, int64_t b);
/// Nothing for a negative exponent either, as that gives a float.
std::optional<int64_t> pow(int64_t base, int64_t exponent);
std::optional<int64_t> shift_left(int64_t a, int64_t count);
std::optional<int64_t> shift_right(int64_t a, int64_t count);
std::optional<int64_t> round_to(int64_t a, int64_t digits);
std::optional<int64_t> isqrt(int64_t a);
std::optional<int64_t> gcd(int64_t a, int64_t b);

std::optional<double> true_div(double a, double b);
std::optional<double> floor_div(double a, double b);
std::optional<double> mod(double a, double b);
std::optional<double> pow(double base, double exponent);
std::optional<double> round_to(double a, int64_t digits);
std::optional<double> log(double a, double base);
std::optional<double> ldexp(double a, int64_t exponent);
/// For a float that has no fraction.
std::optional<int64_t> to_int(double whole);

/// The `result` of a function of C on `a` and `b`, as `math` takes it: a NaN or an infinity that was not among the
/// operands is an error of domain or of range.
std::optional<double> vet(double result, double a, double b = 0);

}  // namespace fusee::sym::python
