// The processor to generate code for.
#pragma once

#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/Support/Error.h>

#include <fusee/error.h>

#include <string>

#include "codegen/math.h"
#include "loops/target.h"

namespace fusee::codegen {

struct Machine {
  llvm::orc::JITTargetMachineBuilder builder;
  loops::Target target;
  MathFeatures math;
  /// Of another architecture than the host's.
  bool is_foreign = false;
};

/// See Jit's constructor.
Machine describe_machine(const std::string& cpu);

inline void check(llvm::Error error) {
  if (error) throw Error("LLVM failed: " + llvm::toString(std::move(error)));
}

template <class T>
T check(llvm::Expected<T> expected) {
  check(expected.takeError());
  return std::move(*expected);
}

}  // namespace fusee::codegen
