#include "trace/symbolic/changes.h"

namespace fusee::tracing {

std::vector<bool> Changes::note(uint64_t key, std::span<const int64_t> words) {
  const std::scoped_lock lock(mutex_);
  Seen& seen = seen_[key];
  if (seen.words.size() != words.size()) seen = {{words.begin(), words.end()}, std::vector<bool>(words.size())};
  for (size_t i = 0; i < words.size(); ++i) seen.changed[i] = seen.changed[i] || seen.words[i] != words[i];
  return seen.changed;
}

}  // namespace fusee::tracing
