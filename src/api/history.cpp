#include "api/history.h"

#include <algorithm>

namespace fusee::api {
namespace {

/// A function that raises on every call is traced on every call.
constexpr int kMaxDropped = 16;

}  // namespace

void History::add(TraceRecord record) {
  const std::scoped_lock lock(mutex_);
  if (record.was_dropped() && std::ranges::count_if(traces_, &TraceRecord::was_dropped) == kMaxDropped) return;
  const auto place = std::ranges::upper_bound(traces_, record.number, {}, &TraceRecord::number);
  traces_.insert(place, std::move(record));
}

void History::count_eager_call(std::string_view reason) {
  const std::scoped_lock lock(mutex_);
  auto found = eager_calls_.find(reason);
  if (found == eager_calls_.end()) found = eager_calls_.emplace(reason, 0).first;
  ++found->second;
}

std::vector<TraceRecord> History::traces() const {
  const std::scoped_lock lock(mutex_);
  return traces_;
}

History::Counts History::eager_calls() const {
  const std::scoped_lock lock(mutex_);
  return eager_calls_;
}

}  // namespace fusee::api
