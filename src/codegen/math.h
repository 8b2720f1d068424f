// The functions of <cmath> as inline vector code.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>

#include "scalar/op.h"

namespace fusee::codegen {

/// Instructions that make the functions shorter.
struct MathFeatures {
  bool fma = false;
  bool avx512 = false;
};

/// Emits a math function, or the float Rem, on float or double: scalars, or vectors of any power of two of lanes.
/// Any input is safe. It may add basic blocks, and leaves `ir` at the end of the last.
llvm::Value* emit_math(llvm::IRBuilder<>& ir, MathFeatures features, scalar::Op op,
                       std::span<llvm::Value* const> operands);

}  // namespace fusee::codegen
