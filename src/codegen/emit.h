// A loop nest as an LLVM function with the signature of loops::Kernel.
#pragma once

#include <llvm/IR/Module.h>

#include <string>

#include "codegen/math.h"
#include "loops/nest.h"

namespace fusee::codegen {

void emit_kernel(llvm::Module& module, const std::string& name, const loops::Nest& nest, MathFeatures features);

}  // namespace fusee::codegen
