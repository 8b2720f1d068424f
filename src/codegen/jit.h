// Loop nests to machine code, in process. This header is all that the rest of fusee sees of LLVM.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "loops/nest.h"
#include "loops/target.h"

namespace fusee::codegen {

/// Machine code, which lives as long as `owner`.
struct Library {
  std::vector<loops::Kernel> kernels;
  std::shared_ptr<const void> owner;
};

/// Calls `work`, which does not throw, on at least one thread and on up to `most`, and waits for them.
using Spread = std::function<void(int64_t most, const std::function<void()>& work)>;

inline void on_this_thread(int64_t /*most*/, const std::function<void()>& work) { work(); }

struct Machine;

/// Safe to use from many threads at once, and across a fork.
class Jit {
 public:
  /// `cpu` is an LLVM CPU name, or empty for the host. Throws fusee::Error if it is unknown, or needs
  /// vectors that the host lacks.
  explicit Jit(const std::string& cpu = "");

  const loops::Target& target() const;
  /// One kernel per nest, in order. Equal nests compile once, and none does that the disk cache has.
  /// Throws fusee::Error for a CPU of another architecture.
  Library compile(std::span<const loops::Nest* const> nests, const Spread& spread = on_this_thread) const;
  std::string assembly(std::span<const loops::Nest* const> nests) const;

 private:
  std::shared_ptr<const Machine> machine_;
};

}  // namespace fusee::codegen
