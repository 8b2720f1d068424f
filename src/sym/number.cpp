#include "sym/number.h"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <ostream>
#include <string_view>

namespace fusee::sym {

std::ostream& operator<<(std::ostream& out, const Number& number) {
  if (!number.is_constant() || number.kind() == Number::Kind::Int) return out << number.word();
  if (!number.is_float()) return out << (number.word() == 0 ? "false" : "true");
  const Number usual_nan = std::copysign(std::numeric_limits<double>::quiet_NaN(), number.to_double());
  if (std::isnan(number.to_double()) && number != usual_nan) return out << "bits" << number.word();
  std::array<char, 32> buffer{};
  const char* end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), number.to_double()).ptr;
  const std::string_view digits(buffer.data(), end);
  const bool reads_as_integer = digits.find_first_not_of("-0123456789") == std::string_view::npos;
  return out << digits << (reads_as_integer ? ".0" : "");
}

}  // namespace fusee::sym
