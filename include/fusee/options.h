#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fusee {

struct Options {
  /// Whether sizes and `c10::SymInt` arguments are symbolic: at once, never, or (unset) once seen to change.
  /// `c10::SymFloat` arguments are symbolic at once.
  std::optional<bool> dynamic;
  /// A promise that closed-over tensors keep their values, so that they may be folded and packed.
  bool freeze = false;
  /// Throw fusee::Error where fusee would warn and run eagerly.
  bool strict = false;
  /// Also run each new program's graph on ATen, and throw fusee::Error if they differ.
  bool verify = false;
};

/// Each call counts once: as a trace, as compiled or as eager.
struct Stats {
  int64_t traces = 0;
  int64_t compiled_calls = 0;
  int64_t eager_calls = 0;
  /// A trace is compiled once for each class of sizes and numbers that it meets, such as an empty batch.
  int64_t programs = 0;
  /// Generated kernels that one call launches, summed over the programs.
  int64_t kernels = 0;
  /// The operators left to ATen, each named once, as "aten::sort.stable".
  std::vector<std::string> aten_ops;
};

}  // namespace fusee
