// The variants of one function. They are only ever added, so that calls can go through them without a lock.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "api/function.h"
#include "autograd/replay.h"
#include "graph/graph.h"
#include "runtime/boundary.h"
#include "runtime/program.h"

namespace fusee::api {

/// A trace that answers calls in the function's place.
struct KeptTrace {
  std::unique_ptr<Signature> signature;
  runtime::Boundary boundary;
  /// Calls that fit it take too many paths through the data, and run eagerly.
  std::atomic<bool> is_retired = false;
};

struct CompiledVariant : KeptTrace {
  std::unique_ptr<runtime::Program> program;
  bool is_long = false;
  /// Kept only to verify the program.
  std::optional<graph::Graph> graph;
  std::atomic<bool> awaits_verification = false;
};

/// Its results need gradients. Its boundary only admits calls: the operators themselves do the rest.
struct ReplayedVariant : KeptTrace {
  std::unique_ptr<autograd::Replay> replay;
};

/// Calls like one whose trace was refused.
struct EagerVariant {
  std::unique_ptr<Signature> signature;
  runtime::Boundary boundary;
  std::string reason;
};

/// Of each kind, so that refused calls leave room for those that can be compiled.
inline constexpr int kMaxVariants = 32;

template <typename Variant>
class VariantList {
 public:
  int size() const { return size_.load(std::memory_order_acquire); }
  bool is_full() const { return size() == kMaxVariants; }
  Variant& operator[](int index) const { return *variants_[index]; }

  /// The index of the variant that answered last.
  int recent() const { return recent_.load(std::memory_order_acquire); }
  void set_recent(int index) { recent_.store(index, std::memory_order_release); }

  /// Drops the variant if other threads have filled the list meanwhile.
  void publish(std::unique_ptr<Variant> variant) {
    const std::scoped_lock lock(mutex_);
    const int index = size();
    if (index == kMaxVariants) return;
    variants_[index] = std::move(variant);
    size_.store(index + 1, std::memory_order_release);
  }

 private:
  std::atomic<int> size_ = 0;
  std::atomic<int> recent_ = 0;
  std::array<std::unique_ptr<Variant>, kMaxVariants> variants_;
  std::mutex mutex_;
};

}  // namespace fusee::api
