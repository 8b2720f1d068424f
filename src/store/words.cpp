#include "store/words.h"

#include <c10/util/StringUtil.h>
#include <fusee/error.h>

#include <charconv>

namespace fusee::store {

std::string spell_container(Value::Kind kind, size_t items) {
  return c10::str("a ", name_of(kind), " of ", items, items == 1 ? " item" : " items");
}

std::string spell_float(double number) {
  std::array<char, 32> digits{};
  const std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string spell_dtype(c10::ScalarType dtype) { return std::string(c10::getDtypeNames(dtype).first); }

double read_float(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) throw Error(c10::str("'", text, "' is not a float"));
  return number;
}

c10::ScalarType read_dtype(std::string_view name) {
  const auto& dtypes = c10::getStringToDtypeMap();
  const auto found = dtypes.find(std::string(name));
  if (found == dtypes.end() || c10::isQIntType(found->second)) throw Error(c10::str("'", name, "' is not a dtype"));
  return found->second;
}

}  // namespace fusee::store
