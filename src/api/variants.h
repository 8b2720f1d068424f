// The variants of one function: what it keeps of each trace.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "api/function.h"
#include "api/programs.h"
#include "api/recent_list.h"
#include "autograd/replay.h"
#include "runtime/boundary.h"

namespace fusee::api {

/// A trace that answers calls in the function's place.
struct KeptTrace {
  std::unique_ptr<Signature> signature;
  runtime::Boundary boundary;
  /// Under `freeze`: the positions of the inputs that it writes.
  std::vector<int> written;
  /// Calls that fit it take too many paths through the data, and run eagerly.
  std::atomic<bool> is_retired = false;
};

struct CompiledVariant : KeptTrace {
  std::unique_ptr<Programs> programs;
};

/// Its results need gradients. Its boundary only admits calls: the operators themselves do the rest.
struct ReplayedVariant : KeptTrace {
  std::unique_ptr<autograd::Replay> replay;
  /// Those among the results, which are the same on every call: such a trace is pinned.
  runtime::Words numbers;
};

/// Calls like one whose trace was refused.
struct EagerVariant {
  std::unique_ptr<Signature> signature;
  runtime::Guards likeness;
  std::string reason;
};

/// Of each kind, so that refused calls leave room for those that can be compiled.
inline constexpr int kMaxVariants = 32;

template <typename Variant>
using VariantList = RecentList<Variant, kMaxVariants>;

}  // namespace fusee::api
