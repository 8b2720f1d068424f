// What the traces of one function have met, and so which of its sizes and numbers change.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

namespace fusee::tracing {

/// Safe for many threads at once.
class Changes {
 public:
  /// Notes the words found at a place. Tells, for each, whether it has ever been another there.
  std::vector<bool> note(uint64_t key, std::span<const int64_t> words);

 private:
  struct Seen {
    std::vector<int64_t> words;
    std::vector<bool> changed;
  };

  std::mutex mutex_;
  std::unordered_map<uint64_t, Seen> seen_;
};

}  // namespace fusee::tracing
