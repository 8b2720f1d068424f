// Which addresses are taken during which steps.
//
// It is a segment tree over the steps, whose nodes join neighbouring ranges. So a question costs the logarithm of the
// steps, and not the number of buffers, even where thousands are alive at once.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace fusee::schedule {

class Occupancy {
 public:
  /// Of steps or of addresses, without its end.
  struct Range {
    int64_t begin = 0;
    int64_t end = 0;

    bool contains(Range other) const { return begin <= other.begin && other.end <= end; }
    bool meets(Range other) const { return begin < other.end && other.begin < end; }
  };
  using Ranges = std::vector<Range>;

  explicit Occupancy(int step_count) : all_steps_{0, step_count}, periods_(1) {}

  void take(Range steps, Range addresses) { take(0, all_steps_, steps, addresses); }
  /// What is taken in any of these steps, by rising start. The ranges may overlap.
  Ranges taken_in(Range steps) const;

 private:
  /// A node. Its ranges rise and do not touch.
  struct Period {
    Ranges throughout;
    Ranges at_some_time;
    /// Zero where nothing has been put yet.
    std::array<size_t, 2> halves{};
  };

  void take(size_t period, Range span, Range steps, Range addresses);
  void collect(size_t period, Range span, Range steps, Ranges& taken) const;

  Range all_steps_;
  std::vector<Period> periods_;
};

}  // namespace fusee::schedule
