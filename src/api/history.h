// What a function remembers for `explain`: why each trace was made, and why calls ran eagerly.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "api/function.h"

namespace fusee::api {

struct TraceRecord {
  /// From one.
  int64_t number = 0;
  /// The line of the call. May be empty.
  std::string location;
  /// As "x is float64, and was float32".
  std::string reason;
  /// What it became, if it was compiled. It lives as long as the function.
  const CompiledVariant* variant = nullptr;
  Labels labels;
  /// If it was not: why calls like it run eagerly. Empty if it was dropped, and the next such call traces again.
  std::string refusal;

  bool was_dropped() const { return variant == nullptr && refusal.empty(); }
};

/// Safe for many threads at once. Its size is bounded.
class History {
 public:
  using Counts = std::map<std::string, int64_t, std::less<>>;

  /// Only the first few of the traces that were dropped are kept.
  void add(TraceRecord record);
  void count_eager_call(std::string_view reason);

  /// By rising number.
  std::vector<TraceRecord> traces() const;
  /// By reason, which completes "step() runs eagerly: ".
  Counts eager_calls() const;

 private:
  mutable std::mutex mutex_;
  std::vector<TraceRecord> traces_;
  Counts eager_calls_;
};

}  // namespace fusee::api
