#include "support/debug.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>
#include <set>
#include <sstream>
#include <string>

namespace fusee {
namespace {

constexpr auto kTopics = std::to_array<std::string_view>(
    {"trace", "guards", "graph", "passes", "schedule", "loops", "llvm", "asm", "cache", "time"});

using Words = std::set<std::string, std::less<>>;

void report_unknown(const std::string& word) {
  std::cerr << "fusee: FUSEE_DEBUG has no topic '" << word << "'. Use all, no-<pass>, or any of:";
  for (const std::string_view topic : kTopics) std::cerr << ' ' << topic;
  std::cerr << '\n';
}

Words read_words() {
  const char* setting = std::getenv("FUSEE_DEBUG");  // NOLINT(concurrency-mt-unsafe): fusee never sets a variable.
  std::istringstream list(setting != nullptr ? setting : "");
  Words words;
  for (std::string word; std::getline(list >> std::ws, word, ',');) {
    std::ranges::replace(word, '_', '-');  // A pass may be spelt as its file is.
    if (word == "1" || word == "all") {
      for (const std::string_view topic : kTopics) words.emplace(topic);
    } else if (word.starts_with("no-") || std::ranges::count(kTopics, word) > 0) {
      words.insert(word);
    } else if (!word.empty() && word != "0") {
      report_unknown(word);
    }
  }
  return words;
}

}  // namespace

bool debugging(std::string_view topic) {
  static const Words words = read_words();
  return words.contains(topic);
}

}  // namespace fusee
