#include "codegen/arithmetic.h"

#include <llvm/Analysis/VectorUtils.h>

#include <stdexcept>

namespace fusee::codegen {

using llvm::Value;
using scalar::DType;
using scalar::Op;

namespace {

Value* number_like(const Value* like, int64_t number) {
  return llvm::ConstantInt::get(like->getType(), number, /*IsSigned=*/true);
}

Op as_logic(Op op) {
  if (op == Op::Add || op == Op::Max) return Op::Or;
  return op == Op::Mul || op == Op::Min ? Op::And : op;
}

}  // namespace

int lanes_of(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

llvm::Type* with_lanes(llvm::Type* element, int lanes) {
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

llvm::Type* Arithmetic::type(DType dtype, int lanes) const {
  switch (dtype) {
    case DType::Bool: return with_lanes(ir_.getInt1Ty(), lanes);
    case DType::F32: return with_lanes(ir_.getFloatTy(), lanes);
    case DType::F64: return with_lanes(ir_.getDoubleTy(), lanes);
    default: return with_lanes(ir_.getIntNTy(8 * size_of(dtype)), lanes);
  }
}

Value* Arithmetic::splat(Value* value, int lanes) const {
  return lanes_of(value) == lanes ? value : ir_.CreateVectorSplat(lanes, value);
}

Value* Arithmetic::apply(Op op, DType dtype, llvm::SmallVector<Value*, 3> operands) const {
  int lanes = 1;
  for (const Value* operand : operands) lanes = std::max(lanes, lanes_of(operand));
  for (Value*& operand : operands) operand = splat(operand, lanes);
  if (op == Op::Select) return ir_.CreateSelect(operands[0], operands[1], operands[2]);
  if (is_float(dtype)) return on_floats(op, operands);
  return on_integers(dtype == DType::Bool ? as_logic(op) : op, !is_unsigned(dtype), operands.front(), operands.back());
}

Value* Arithmetic::on_floats(Op op, std::span<Value* const> operands) const {
  Value* a = operands.front();
  Value* b = operands.back();
  const auto intrinsic = [&](llvm::Intrinsic::ID id) {
    return ir_.CreateIntrinsic(id, {a->getType()}, llvm::ArrayRef(operands.data(), operands.size()));
  };
  switch (op) {
    case Op::Neg: return ir_.CreateFNeg(a);
    case Op::Abs: return intrinsic(llvm::Intrinsic::fabs);
    case Op::Add: return ir_.CreateFAdd(a, b);
    case Op::Sub: return ir_.CreateFSub(a, b);
    case Op::Mul: return ir_.CreateFMul(a, b);
    case Op::Div: return ir_.CreateFDiv(a, b);
    case Op::Min:
    case Op::Max: return extreme(op, a, b);
    case Op::Eq: return ir_.CreateFCmpOEQ(a, b);
    case Op::Ne: return ir_.CreateFCmpUNE(a, b);
    case Op::Lt: return ir_.CreateFCmpOLT(a, b);
    case Op::Le: return ir_.CreateFCmpOLE(a, b);
    case Op::Fma: return multiply_add(a, operands[1], b);
    case Op::CopySign: return intrinsic(llvm::Intrinsic::copysign);
    case Op::Sqrt: return intrinsic(llvm::Intrinsic::sqrt);
    case Op::Floor: return intrinsic(llvm::Intrinsic::floor);
    case Op::Ceil: return intrinsic(llvm::Intrinsic::ceil);
    case Op::Trunc: return intrinsic(llvm::Intrinsic::trunc);
    case Op::Round: return intrinsic(llvm::Intrinsic::roundeven);
    default: return emit_math(ir_, features_, op, operands);
  }
}

Value* Arithmetic::extreme(Op op, Value* a, Value* b) const {
  // The first select is one instruction, and keeps a NaN in `a`. The second folds away for a constant `b`.
  if (llvm::isa<llvm::Constant>(a)) std::swap(a, b);
  Value* chosen = ir_.CreateSelect(op == Op::Max ? ir_.CreateFCmpOGT(b, a) : ir_.CreateFCmpOLT(b, a), b, a);
  return ir_.CreateSelect(ir_.CreateFCmpUNO(b, b), b, chosen);
}

Value* Arithmetic::multiply_add(Value* a, Value* b, Value* c) const {
  a = splat(a, lanes_of(c));
  b = splat(b, lanes_of(c));
  if (!features_.fma) return ir_.CreateFAdd(ir_.CreateFMul(a, b), c);
  return ir_.CreateIntrinsic(llvm::Intrinsic::fma, {c->getType()}, {a, b, c});
}

Value* Arithmetic::on_integers(Op op, bool is_signed, Value* a, Value* b) const {
  switch (op) {
    case Op::Neg: return ir_.CreateNeg(a);
    case Op::Abs: return is_signed ? ir_.CreateBinaryIntrinsic(llvm::Intrinsic::abs, a, ir_.getFalse()) : a;
    case Op::Not: return ir_.CreateNot(a);
    case Op::Add: return ir_.CreateAdd(a, b);
    case Op::Sub: return ir_.CreateSub(a, b);
    case Op::Mul: return ir_.CreateMul(a, b);
    case Op::Div:
    case Op::Rem: return divide(op, is_signed, a, b);
    case Op::Min: return ir_.CreateBinaryIntrinsic(is_signed ? llvm::Intrinsic::smin : llvm::Intrinsic::umin, a, b);
    case Op::Max: return ir_.CreateBinaryIntrinsic(is_signed ? llvm::Intrinsic::smax : llvm::Intrinsic::umax, a, b);
    case Op::And: return ir_.CreateAnd(a, b);
    case Op::Or: return ir_.CreateOr(a, b);
    case Op::Xor: return ir_.CreateXor(a, b);
    case Op::Shl:
    case Op::Shr: return shift(op, is_signed, a, b);
    case Op::Eq: return ir_.CreateICmpEQ(a, b);
    case Op::Ne: return ir_.CreateICmpNE(a, b);
    case Op::Lt: return is_signed ? ir_.CreateICmpSLT(a, b) : ir_.CreateICmpULT(a, b);
    case Op::Le: return is_signed ? ir_.CreateICmpSLE(a, b) : ir_.CreateICmpULE(a, b);
    default: throw std::logic_error(std::string(info(op).name) + " is not defined on integers");
  }
}

Value* Arithmetic::divide(Op op, bool is_signed, Value* a, Value* b) const {
  // The processor traps on a zero divisor, and on `min / -1`.
  Value* one = number_like(b, 1);
  Value* divisor = ir_.CreateSelect(ir_.CreateIsNull(b), one, b);
  if (!is_signed) return op == Op::Div ? ir_.CreateUDiv(a, divisor) : ir_.CreateURem(a, divisor);
  Value* negates = ir_.CreateICmpEQ(b, number_like(b, -1));
  divisor = ir_.CreateSelect(negates, one, divisor);
  if (op == Op::Rem) return ir_.CreateSRem(a, divisor);
  return ir_.CreateSelect(negates, ir_.CreateNeg(a), ir_.CreateSDiv(a, divisor));
}

Value* Arithmetic::shift(Op op, bool is_signed, Value* a, Value* count) const {
  Value* last = number_like(count, a->getType()->getScalarSizeInBits() - 1);
  Value* in_range = ir_.CreateICmpULE(count, last);
  count = ir_.CreateSelect(in_range, count, last);
  if (op == Op::Shr && is_signed) return ir_.CreateAShr(a, count);
  Value* shifted = op == Op::Shl ? ir_.CreateShl(a, count) : ir_.CreateLShr(a, count);
  return ir_.CreateSelect(in_range, shifted, number_like(a, 0));
}

Value* Arithmetic::cast(Value* value, DType from, DType to) const {
  if (from == to) return value;
  if (is_half(from)) return cast(from_half(value, from), DType::F32, to);
  if (is_half(to)) return to_half(cast(value, from, DType::F32), to);
  if (to == DType::Bool) return apply(Op::Ne, from, {value, llvm::Constant::getNullValue(value->getType())});

  const int lanes = lanes_of(value);
  llvm::Type* result = type(to, lanes);
  if (is_float(to)) {
    if (is_float(from)) return ir_.CreateFPCast(value, result);
    return is_unsigned(from) ? ir_.CreateUIToFP(value, result) : ir_.CreateSIToFP(value, result);
  }
  if (!is_float(from)) return ir_.CreateIntCast(value, result, !is_unsigned(from));
  // Narrow integers wrap from a wider one, as in eager. Past that one's range the value is the processor's.
  const bool wide = to == DType::I64 || (to == DType::U8 && from == DType::F64);
  return ir_.CreateTrunc(ir_.CreateFreeze(ir_.CreateFPToSI(value, type(wide ? DType::I64 : DType::I32, lanes))),
                         result);
}

Value* Arithmetic::from_half(Value* bits, DType from) const {
  const int lanes = lanes_of(bits);
  llvm::Type* single = type(DType::F32, lanes);
  if (from == DType::F16) return ir_.CreateFPExt(ir_.CreateBitCast(bits, with_lanes(ir_.getHalfTy(), lanes)), single);
  return ir_.CreateBitCast(ir_.CreateShl(ir_.CreateZExt(bits, type(DType::I32, lanes)), 16), single);
}

Value* Arithmetic::to_half(Value* value, DType to) const {
  const int lanes = lanes_of(value);
  llvm::Type* result = type(to, lanes);
  if (to == DType::F16) return ir_.CreateBitCast(ir_.CreateFPTrunc(value, with_lanes(ir_.getHalfTy(), lanes)), result);
  // To nearest, ties to even. The carry would turn some NaNs into numbers.
  Value* bits = ir_.CreateBitCast(value, type(DType::I32, lanes));
  Value* half_way = ir_.CreateAdd(ir_.CreateAnd(ir_.CreateLShr(bits, 16), 1), number_like(bits, 0x7FFF));
  Value* rounded = ir_.CreateLShr(ir_.CreateAdd(bits, half_way), 16);
  return ir_.CreateTrunc(ir_.CreateSelect(ir_.CreateFCmpUNO(value, value), number_like(bits, 0x7FC0), rounded), result);
}

Value* Arithmetic::totals(Op op, DType dtype, std::vector<Value*> vectors) const {
  const auto count = static_cast<int>(vectors.size());
  if (count == 1) {
    Value* value = vectors.front();
    if (lanes_of(value) == 1) return value;
    for (int half = lanes_of(value) / 2; half >= 1; half /= 2) {
      const auto part = [&](int from) {
        return ir_.CreateShuffleVector(value, llvm::createSequentialMask(from, half, 0));
      };
      value = half > 1 ? apply(op, dtype, {part(0), part(half)})
                       : apply(op, dtype,
                               {ir_.CreateExtractElement(value, uint64_t{0}), ir_.CreateExtractElement(value, 1)});
    }
    return value;
  }
  // Combining neighbouring lanes of two vectors packs both into one, in order, at half their length each.
  const auto fold = [&](Value* a, Value* b, int lanes) {
    const auto every_other = [&](int from) {
      return ir_.CreateShuffleVector(a, b, llvm::createStrideMask(from, 2, lanes));
    };
    return apply(op, dtype, {every_other(0), every_other(1)});
  };
  for (int lanes_each = lanes_of(vectors.front()); lanes_each > 1; lanes_each /= 2) {
    const int lanes = lanes_of(vectors.front());
    if (vectors.size() == 1) {
      vectors[0] = fold(vectors[0], vectors[0], lanes / 2);
      continue;
    }
    for (size_t i = 0; i < vectors.size() / 2; ++i) vectors[i] = fold(vectors[2 * i], vectors[2 * i + 1], lanes);
    vectors.resize(vectors.size() / 2);
  }
  return vectors.size() == 1 ? vectors[0] : llvm::concatenateVectors(ir_, vectors);
}

}  // namespace fusee::codegen
