#include "store/parameter_names.h"

#include <algorithm>

namespace fusee::store {

std::vector<ParameterNames::Argument> ParameterNames::arrange(size_t count,
                                                              std::span<const std::string> keywords) const {
  std::vector<Argument> arguments;
  arguments.reserve(count);
  for (size_t i = 0; i < count - keywords.size(); ++i) {
    arguments.push_back({i < positional ? names[i] : "argument " + std::to_string(i), i});
  }
  if (keywords.empty()) return arguments;
  for (const std::string& keyword : keywords) arguments.push_back({keyword, arguments.size()});
  std::ranges::stable_sort(arguments, {},
                           [&](const Argument& argument) { return std::ranges::find(names, argument.name); });
  return arguments;
}

}  // namespace fusee::store
