// LLVM's back end, set up once for any number of kernels.
#pragma once

#include <llvm/Support/CodeGen.h>

#include <memory>
#include <span>
#include <string>

#include "codegen/machine.h"
#include "loops/nest.h"

namespace fusee::codegen {

/// The symbol of a file's kernel.
std::string kernel_name(size_t index);

/// For one thread, and of no use after it has thrown.
class Generator {
 public:
  Generator(const Machine& machine, llvm::CodeGenFileType form);
  ~Generator();

  /// The contents of a file with these kernels. They do not depend on what was generated before.
  std::string generate(std::span<const loops::Nest* const> nests);

 private:
  struct BackEnd;

  MathFeatures math_;
  llvm::CodeGenFileType form_;
  std::unique_ptr<BackEnd> back_end_;
};

}  // namespace fusee::codegen
