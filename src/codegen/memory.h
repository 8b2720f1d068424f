// Loads and stores, in the cheapest form that the step from lane to lane allows. No lane that is off touches memory.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "codegen/arithmetic.h"
#include "codegen/indices.h"

namespace fusee::codegen {

/// Element `index` of the buffer at `base`, in each lane.
struct Access {
  llvm::Value* base;
  scalar::DType dtype;
  sym::Expr index;
  /// The lanes that are within the loop's extent; null if all are. Lane 0 always is.
  llvm::Value* active;
};

class Memory {
 public:
  Memory(llvm::IRBuilder<>& ir, const Arithmetic& arithmetic, Indices& indices)
      : ir_(ir), arithmetic_(arithmetic), indices_(indices) {}

  /// `mask` is null, a scalar or a vector. Gives a scalar if all lanes agree.
  llvm::Value* load(const Access& access, llvm::Value* mask);
  /// Gives all columns of the tile, one after the other. Needs a lane stride.
  llvm::Value* load_tile(const Access& access);
  llvm::Value* column(llvm::Value* tile, int number, scalar::DType dtype) const;
  void prefetch(const Access& access);
  /// See loops::Instruction::Kind::Store.
  void store(const Access& access, llvm::ArrayRef<llvm::Value*> values, scalar::Op combine);

  /// Stack space, reserved once for the whole kernel.
  llvm::AllocaInst* allocate(llvm::Type* type);

 private:
  llvm::Type* element_type(scalar::DType dtype) const;
  llvm::Value* load_elements(const Access& access, llvm::Value* mask);
  llvm::Value* load_run(llvm::Value* address, llvm::Type* element, int lanes, llvm::Value* mask);
  llvm::Value* load_strided(llvm::Value* address, llvm::Type* element, int stride, llvm::Value* mask);
  void store_run(llvm::Value* address, llvm::Value* value, llvm::Value* mask);
  void store_by_lane(const Access& access, llvm::Value* value, scalar::Op combine);
  llvm::Value* or_nowhere(llvm::Value* condition, llvm::Value* address);
  llvm::Value* or_zeros(llvm::Value* condition, llvm::Value* address, llvm::Type* vector);
  llvm::Value* to_memory(llvm::Value* value, scalar::DType dtype) const;
  llvm::Value* from_memory(llvm::Value* value, scalar::DType dtype) const;

  llvm::IRBuilder<>& ir_;
  const Arithmetic& arithmetic_;
  Indices& indices_;
  llvm::Value* nowhere_ = nullptr;
  /// By their type. The module owns them.
  llvm::DenseMap<llvm::Type*, llvm::GlobalVariable*> zeros_;
};

}  // namespace fusee::codegen
