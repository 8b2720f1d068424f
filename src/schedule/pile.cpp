#include "schedule/pile.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "loops/target.h"

namespace fusee::schedule {
namespace {

/// The topmost region at each step.
class Skyline {
 public:
  /// Gives the regions that it comes to rest on.
  std::set<int> cover(int first_step, int last_step, int region) {
    const auto begin = cut_at(first_step);
    const auto end = cut_at(last_step + 1);
    std::set<int> covered;
    for (auto top = begin; top != end; ++top) covered.insert(top->second);
    covered.erase(kGround);
    tops_.erase(std::next(begin), end);
    begin->second = region;
    return covered;
  }

 private:
  static constexpr int kGround = -1;

  std::map<int, int>::iterator cut_at(int step) {
    return tops_.try_emplace(step, std::prev(tops_.upper_bound(step))->second).first;
  }

  /// Each holds from its step up to the next one's.
  std::map<int, int> tops_{{0, kGround}};
};

}  // namespace

bool Pile::add(const Tenant& tenant) {
  const int64_t bytes = std::max<int64_t>(tenant.bytes.estimate(), 1);
  if (bytes > room_) return false;
  const Occupancy::Range steps{tenant.first_step, tenant.last_step + 1};
  int64_t top = 0;
  std::optional<int64_t> gap;
  int64_t gap_bytes = 0;
  for (const Occupancy::Range& taken : occupancy_.taken_in(steps)) {
    if (const int64_t free = taken.begin - top; free >= bytes && (!gap || free < gap_bytes)) {
      gap = top;
      gap_bytes = free;
    }
    top = std::max(top, taken.end);
  }
  const int64_t start = gap.value_or(top);
  if (start + bytes > room_) return false;
  placed_.push_back({&tenant, start});
  occupancy_.take(steps, {start, loops::whole_lines(start + bytes)});
  height_ = std::max(height_, start + bytes);
  return true;
}

std::vector<Region> Pile::regions() const {
  std::vector<Placed> rising = placed_;
  std::ranges::stable_sort(rising, {}, &Placed::start);
  std::vector<Region> regions;
  Skyline skyline;
  for (const Placed& placed : rising) {
    Region region{*placed.tenant};
    const auto index = static_cast<int>(regions.size());
    for (const int support : skyline.cover(region.tenant.first_step, region.tenant.last_step, index)) {
      const Region& below = regions[support];
      if (below.supports.empty() && below.tenant.bytes.is_constant()) {
        region.floor = std::max(region.floor, loops::whole_lines(below.floor + below.tenant.bytes.value()));
      } else {
        region.supports.push_back(support);
      }
    }
    regions.push_back(std::move(region));
  }
  return regions;
}

}  // namespace fusee::schedule
