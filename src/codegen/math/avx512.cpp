#include "codegen/math/avx512.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>

#include "codegen/arithmetic.h"

namespace fusee::codegen::math::avx512 {
namespace {

using llvm::Value;
using Values = llvm::SmallVector<Value*, 5>;

constexpr int kRegisterBits = 512;
constexpr int kCurrentRounding = 4;

/// `count` lanes of `value` from `first` on. Those past its end hold anything.
Value* slice(llvm::IRBuilder<>& ir, Value* value, int first, int count) {
  if (!value->getType()->isVectorTy()) {
    return ir.CreateInsertElement(llvm::FixedVectorType::get(value->getType(), count), value, uint64_t{0});
  }
  if (lanes_of(value) == count) return value;
  const int present = std::min(count, lanes_of(value));
  return ir.CreateShuffleVector(value, llvm::createSequentialMask(first, present, count - present));
}

/// Calls `emit` on whole registers: wider operands are cut into several, and narrower ones are padded.
template <class Emit>
Real by_register(Real like, const Values& operands, Emit emit) {
  llvm::IRBuilder<>& ir = like.ir();
  const int lanes = lanes_of(like.value());
  const int step = kRegisterBits / like.width();
  Values results;
  for (int first = 0; first < lanes; first += step) {
    Values parts;
    for (Value* operand : operands) parts.push_back(slice(ir, operand, first, step));
    results.push_back(emit(parts));
  }
  if (!like.type()->isVectorTy()) return like.with(ir.CreateExtractElement(results[0], uint64_t{0}));
  return like.with(results.size() == 1 ? slice(ir, results[0], 0, lanes) : llvm::concatenateVectors(ir, results));
}

/// An intrinsic that ends in a value for the lanes that are off, a mask and a rounding mode.
Real unmasked(llvm::Intrinsic::ID id, Real x, const Values& operands, Value* immediate = nullptr) {
  llvm::IRBuilder<>& ir = x.ir();
  return by_register(x, operands, [&](Values arguments) {
    if (immediate != nullptr) arguments.push_back(immediate);
    Value* all_lanes = llvm::Constant::getAllOnesValue(ir.getIntNTy(kRegisterBits / x.width()));
    arguments.append({llvm::Constant::getNullValue(arguments[0]->getType()), all_lanes, ir.getInt32(kCurrentRounding)});
    return ir.CreateIntrinsic(id, {}, arguments);
  });
}

}  // namespace

Real scalef(Real x, Real n) {
  const auto id =
      x.pick(llvm::Intrinsic::x86_avx512_mask_scalef_ps_512, llvm::Intrinsic::x86_avx512_mask_scalef_pd_512);
  return unmasked(id, x, {x.value(), n.value()});
}

Real getexp(Real x) {
  const auto id =
      x.pick(llvm::Intrinsic::x86_avx512_mask_getexp_ps_512, llvm::Intrinsic::x86_avx512_mask_getexp_pd_512);
  return unmasked(id, x, {x.value()});
}

Real getmant(Real x) {
  constexpr int kAroundOne = 0b0011;
  constexpr int kPositiveOrNan = 0b1100;
  const auto id =
      x.pick(llvm::Intrinsic::x86_avx512_mask_getmant_ps_512, llvm::Intrinsic::x86_avx512_mask_getmant_pd_512);
  return unmasked(id, x, {x.value()}, x.ir().getInt32(kAroundOne | kPositiveOrNan));
}

Real lookup(const std::array<float, 16>& table, Bits index) {
  const Real like = index.real();
  Value* entries = llvm::ConstantDataVector::get(like.ir().getContext(), llvm::ArrayRef(table));
  return by_register(like, {index.value()}, [&](const Values& indices) {
    return like.ir().CreateIntrinsic(llvm::Intrinsic::x86_avx512_permvar_sf_512, {}, {entries, indices[0]});
  });
}

}  // namespace fusee::codegen::math::avx512
