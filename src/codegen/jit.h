// Loop nests to machine code, in process. This header is all that the rest of fusee sees of LLVM.
#pragma once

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

struct Machine;

/// Safe to use from many threads at once.
class Jit {
 public:
  /// `cpu` is an LLVM CPU name, or empty for the host. Throws fusee::Error if it is unknown, or needs
  /// vectors that the host lacks.
  explicit Jit(const std::string& cpu = "");

  const loops::Target& target() const;
  /// One kernel per nest, in order. Throws fusee::Error for a CPU of another architecture.
  Library compile(std::span<const loops::Nest* const> nests) const;
  std::string assembly(std::span<const loops::Nest* const> nests) const;

 private:
  std::shared_ptr<const Machine> machine_;
};

}  // namespace fusee::codegen
