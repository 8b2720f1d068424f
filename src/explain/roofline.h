// The machine's FMA peak and its bandwidths, on all of ATen's threads. Generated kernels measure them when first
// needed.
#pragma once

#include <map>
#include <string>

#include "explain/report.h"
#include "explain/workload.h"

namespace fusee::explain {

class Limits {
 public:
  /// For a kernel that took `seconds`.
  Timing judge(const Workload& work, double seconds);
  /// A sentence. Empty if nothing has been judged.
  std::string summary() const;

 private:
  /// Of float32, per second.
  double peak_ = 0;
  /// Bytes per second, by the size of the data. Many kernels fit in a cache, so one figure would be no limit to them.
  std::map<int64_t, double> bandwidths_;
};

}  // namespace fusee::explain
