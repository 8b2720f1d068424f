#include "ops/operator_names.h"

#include <sstream>

namespace fusee::ops {

std::vector<c10::OperatorName> parse_names(std::string_view names) {
  std::vector<c10::OperatorName> parsed;
  std::istringstream words{std::string(names)};
  for (std::string word; words >> word;) {
    if (word.find("::") == std::string::npos) word.insert(0, "aten::");
    const size_t dot = word.find('.');
    parsed.emplace_back(word.substr(0, dot), dot == std::string::npos ? "" : word.substr(dot + 1));
  }
  return parsed;
}

}  // namespace fusee::ops
