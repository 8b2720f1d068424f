#include "schedule/occupancy.h"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace fusee::schedule {
namespace {

using Range = Occupancy::Range;

void unite(Occupancy::Ranges& ranges, Range added) {
  const auto first = std::ranges::lower_bound(ranges, added.begin, {}, &Range::end);
  const auto past = std::ranges::upper_bound(ranges, added.end, {}, &Range::begin);
  if (first != past) added = {std::min(added.begin, first->begin), std::max(added.end, std::prev(past)->end)};
  ranges.insert(ranges.erase(first, past), added);
}

Range half_of(Range span, int half) {
  const int64_t middle = std::midpoint(span.begin, span.end);
  return half == 0 ? Range{span.begin, middle} : Range{middle, span.end};
}

}  // namespace

Occupancy::Ranges Occupancy::taken_in(Range steps) const {
  Ranges taken;
  collect(0, all_steps_, steps, taken);
  std::ranges::sort(taken, {}, &Range::begin);
  return taken;
}

void Occupancy::take(size_t period, Range span, Range steps, Range addresses) {
  unite(periods_[period].at_some_time, addresses);
  if (steps.contains(span)) return unite(periods_[period].throughout, addresses);
  for (const int half : {0, 1}) {
    if (!steps.meets(half_of(span, half))) continue;
    if (periods_[period].halves[half] == 0) {
      periods_[period].halves[half] = periods_.size();
      periods_.emplace_back();
    }
    take(periods_[period].halves[half], half_of(span, half), steps, addresses);
  }
}

void Occupancy::collect(size_t period, Range span, Range steps, Ranges& taken) const {
  const auto& [throughout, at_some_time, halves] = periods_[period];
  std::ranges::copy(steps.contains(span) ? at_some_time : throughout, std::back_inserter(taken));
  if (steps.contains(span)) return;
  for (const int half : {0, 1}) {
    if (halves[half] != 0 && steps.meets(half_of(span, half))) collect(halves[half], half_of(span, half), steps, taken);
  }
}

}  // namespace fusee::schedule
