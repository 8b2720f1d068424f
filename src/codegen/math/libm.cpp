#include "codegen/math/libm.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <string>

namespace fusee::codegen::math {
namespace {

using llvm::BasicBlock;
using llvm::Value;

BasicBlock* new_block(llvm::IRBuilder<>& ir) {
  return BasicBlock::Create(ir.getContext(), "", ir.GetInsertBlock()->getParent());
}

/// `lane` is null for scalars.
Value* call_on_lane(std::string_view name, llvm::ArrayRef<Real> operands, Value* lane) {
  const Real x = operands.front();
  llvm::IRBuilder<>& ir = x.ir();
  llvm::Type* element = x.type()->getScalarType();
  llvm::SmallVector<Value*, 2> arguments;
  for (const Real& operand : operands) {
    arguments.push_back(lane == nullptr ? operand.value() : ir.CreateExtractElement(operand.value(), lane));
  }
  auto* type = llvm::FunctionType::get(element, llvm::SmallVector<llvm::Type*, 2>(operands.size(), element), false);
  const std::string symbol = std::string(name) + (x.is_float() ? "f" : "");
  return ir.CreateCall(ir.GetInsertBlock()->getModule()->getOrInsertFunction(symbol, type), arguments);
}

}  // namespace

Real call_libm(std::string_view name, llvm::ArrayRef<Real> operands) {
  const Real x = operands.front();
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x.type());
  if (vector == nullptr) return x.with(call_on_lane(name, operands, nullptr));

  llvm::IRBuilder<>& ir = x.ir();
  BasicBlock* before = ir.GetInsertBlock();
  BasicBlock* loop = new_block(ir);
  BasicBlock* after = new_block(ir);
  ir.CreateBr(loop);

  ir.SetInsertPoint(loop);
  llvm::PHINode* lane = ir.CreatePHI(ir.getInt64Ty(), 2);
  llvm::PHINode* so_far = ir.CreatePHI(x.type(), 2);
  Value* result = ir.CreateInsertElement(so_far, call_on_lane(name, operands, lane), lane);
  Value* next = ir.CreateAdd(lane, ir.getInt64(1));
  lane->addIncoming(ir.getInt64(0), before);
  lane->addIncoming(next, loop);
  so_far->addIncoming(x.value(), before);
  so_far->addIncoming(result, loop);
  ir.CreateCondBr(ir.CreateICmpEQ(next, ir.getInt64(vector->getNumElements())), after, loop);

  ir.SetInsertPoint(after);
  return x.with(result);
}

Real with_libm_where(Mask rare, std::string_view name, llvm::ArrayRef<Real> operands, Real usual) {
  llvm::IRBuilder<>& ir = usual.ir();
  BasicBlock* before = ir.GetInsertBlock();
  BasicBlock* detour = new_block(ir);
  BasicBlock* after = new_block(ir);
  Value* any = usual.type()->isVectorTy() ? ir.CreateOrReduce(rare.value) : rare.value;
  ir.CreateCondBr(any, detour, after, llvm::MDBuilder(ir.getContext()).createUnlikelyBranchWeights());

  // The other lanes keep their values, so that a result does not depend on its neighbours.
  ir.SetInsertPoint(detour);
  const Real mended = select(rare, call_libm(name, operands), usual);
  BasicBlock* end_of_detour = ir.GetInsertBlock();
  ir.CreateBr(after);

  ir.SetInsertPoint(after);
  llvm::PHINode* result = ir.CreatePHI(usual.type(), 2);
  result->addIncoming(usual.value(), before);
  result->addIncoming(mended.value(), end_of_detour);
  return usual.with(result);
}

}  // namespace fusee::codegen::math
