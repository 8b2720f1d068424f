// The operations of scalar/op.h, on scalars and vectors alike.
//
// In registers a bool is an i1, and a half type is the i16 with its bits.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>

#include "codegen/math.h"
#include "scalar/dtype.h"
#include "scalar/op.h"

namespace fusee::codegen {

/// One for a scalar.
int lanes_of(const llvm::Value* value);
/// `element` itself for one lane.
llvm::Type* with_lanes(llvm::Type* element, int lanes);

class Arithmetic {
 public:
  Arithmetic(llvm::IRBuilder<>& ir, MathFeatures features) : ir_(ir), features_(features) {}

  llvm::Type* type(scalar::DType dtype, int lanes = 1) const;
  /// A vector stays as it is.
  llvm::Value* splat(llvm::Value* value, int lanes) const;

  /// For any op but the casts. `dtype` is that of the operands; scalars among vectors are splat.
  llvm::Value* apply(scalar::Op op, scalar::DType dtype, llvm::SmallVector<llvm::Value*, 3> operands) const;
  llvm::Value* cast(llvm::Value* value, scalar::DType from, scalar::DType to) const;
  /// `a * b + c`, with one rounding if the processor can.
  llvm::Value* multiply_add(llvm::Value* a, llvm::Value* b, llvm::Value* c) const;

  /// Lane i of the result combines all lanes of `vectors[i]`. Their number is a power of two.
  llvm::Value* totals(scalar::Op op, scalar::DType dtype, std::vector<llvm::Value*> vectors) const;

 private:
  llvm::Value* on_floats(scalar::Op op, std::span<llvm::Value* const> operands) const;
  llvm::Value* on_integers(scalar::Op op, bool is_signed, llvm::Value* a, llvm::Value* b) const;
  llvm::Value* extreme(scalar::Op op, llvm::Value* a, llvm::Value* b) const;
  llvm::Value* divide(scalar::Op op, bool is_signed, llvm::Value* a, llvm::Value* b) const;
  llvm::Value* shift(scalar::Op op, bool is_signed, llvm::Value* a, llvm::Value* count) const;
  llvm::Value* from_half(llvm::Value* bits, scalar::DType from) const;
  llvm::Value* to_half(llvm::Value* value, scalar::DType to) const;

  llvm::IRBuilder<>& ir_;
  MathFeatures features_;
};

}  // namespace fusee::codegen
