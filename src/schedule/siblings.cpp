#include "schedule/siblings.h"

#include <algorithm>
#include <map>

namespace fusee::schedule {
namespace {

/// Siblings' results are all alive at once.
constexpr int kMaxSiblings = 4;

bool joins_previous(const Step& step) {
  const auto* kernel = std::get_if<KernelStep>(&step);
  return kernel != nullptr && kernel->joins_previous;
}

}  // namespace

void join_siblings(std::span<Step> steps) {
  // What the launch so far touches, and whether by writing.
  std::map<int, bool> touched;
  int members = 0;
  for (Step& step : steps) {
    auto* kernel = std::get_if<KernelStep>(&step);
    if (kernel == nullptr || may_stop(step) || kernel->cost < loops::kMinCostPerThread) {
      touched.clear();
      continue;
    }
    bool shares = false;
    bool conflicts = false;
    for (const loops::Buffer& buffer : kernel->nest.buffers) {
      const auto found = buffer.tag < 0 ? touched.end() : touched.find(buffer.tag);
      shares = shares || found != touched.end();
      conflicts = conflicts || (found != touched.end() && (found->second || buffer.written));
    }
    kernel->joins_previous = shares && !conflicts && members < kMaxSiblings;
    if (!kernel->joins_previous) touched.clear();
    members = kernel->joins_previous ? members + 1 : 1;
    for (const loops::Buffer& buffer : kernel->nest.buffers) touched[buffer.tag] |= buffer.written;
  }
}

std::pair<int, int> siblings_of(std::span<const Step> steps, int step) {
  int first = step;
  int last = step;
  while (joins_previous(steps[first])) --first;
  while (last + 1 < std::ssize(steps) && joins_previous(steps[last + 1])) ++last;
  return {first, last};
}

}  // namespace fusee::schedule
