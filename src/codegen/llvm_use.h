// What makes LLVM a safe guest in the user's process.
#pragma once

namespace fusee::codegen {

/// Surrounds every use of LLVM, and must not be nested. A fork waits until no thread is within one, so that the child
/// finds LLVM's locks open. Where LLVM would end the process, it throws std::bad_alloc or fusee::Error.
class LlvmUse {
 public:
  LlvmUse();
  ~LlvmUse();
  LlvmUse(const LlvmUse&) = delete;
  LlvmUse& operator=(const LlvmUse&) = delete;
};

}  // namespace fusee::codegen
