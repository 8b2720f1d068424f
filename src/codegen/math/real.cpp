#include "codegen/math/real.h"

#include <algorithm>
#include <iterator>

namespace fusee::codegen::math {
namespace {

Real first_value(std::initializer_list<Real> operands) { return *std::ranges::find_if_not(operands, &Real::is_number); }

Real binary(llvm::Instruction::BinaryOps op, Real a, Real b) {
  const Real like = first_value({a, b});
  return like.with(like.ir().CreateBinOp(op, a.as(like.type()), b.as(like.type())));
}

Mask compare(llvm::CmpInst::Predicate predicate, Real a, Real b) {
  const Real like = first_value({a, b});
  return {like.emitter(), like.ir().CreateFCmp(predicate, a.as(like.type()), b.as(like.type()))};
}

Real intrinsic(llvm::Intrinsic::ID id, std::initializer_list<Real> operands) {
  const Real like = first_value(operands);
  llvm::SmallVector<llvm::Value*, 3> values;
  for (const Real& operand : operands) values.push_back(operand.as(like.type()));
  return like.with(like.ir().CreateIntrinsic(id, {like.type()}, values));
}

}  // namespace

Bits::Bits(Real real)
    : like_(real),
      value_(real.ir().CreateBitCast(real.value(), real.type()->getWithNewType(real.ir().getIntNTy(real.width())))) {}

Bits Bits::with(llvm::Value* value) const {
  Bits bits = *this;
  bits.value_ = value;
  return bits;
}

Mask Bits::is_top_set() const { return {like_.emitter(), like_.ir().CreateIsNeg(value_)}; }

Bits Bits::operator+(int64_t amount) const {
  return *this + with(llvm::ConstantInt::getSigned(value_->getType(), amount));
}

Real operator-(Real x) { return x.with(x.ir().CreateFNeg(x.value())); }
Real operator+(Real a, Real b) { return binary(llvm::Instruction::FAdd, a, b); }
Real operator-(Real a, Real b) { return binary(llvm::Instruction::FSub, a, b); }
Real operator*(Real a, Real b) { return binary(llvm::Instruction::FMul, a, b); }
Real operator/(Real a, Real b) { return binary(llvm::Instruction::FDiv, a, b); }

Real fma(Real a, Real b, Real c) { return intrinsic(llvm::Intrinsic::fma, {a, b, c}); }
Real abs(Real x) { return intrinsic(llvm::Intrinsic::fabs, {x}); }
Real sqrt(Real x) { return intrinsic(llvm::Intrinsic::sqrt, {x}); }
Real trunc(Real x) { return intrinsic(llvm::Intrinsic::trunc, {x}); }
Real copysign(Real magnitude, Real sign) { return intrinsic(llvm::Intrinsic::copysign, {magnitude, sign}); }

Mask operator<(Real a, Real b) { return compare(llvm::CmpInst::FCMP_OLT, a, b); }
Mask operator>(Real a, Real b) { return compare(llvm::CmpInst::FCMP_OGT, a, b); }
Mask operator==(Real a, Real b) { return compare(llvm::CmpInst::FCMP_OEQ, a, b); }
Mask operator!=(Real a, Real b) { return compare(llvm::CmpInst::FCMP_UNE, a, b); }
Mask operator&(Mask a, Mask b) { return {a.emitter, a.emitter->ir.CreateAnd(a.value, b.value)}; }
Mask operator|(Mask a, Mask b) { return {a.emitter, a.emitter->ir.CreateOr(a.value, b.value)}; }

Real select(Mask condition, Real if_true, Real if_false) {
  const Real like = first_value({if_true, if_false});
  return like.with(like.ir().CreateSelect(condition.value, if_true.as(like.type()), if_false.as(like.type())));
}

Real constant(Real like, double number) { return like.with(Real(number).as(like.type())); }

// In this order each is one instruction on x86.
Real at_most(Real x, Real limit) { return select(limit < x, limit, x); }
Real at_least(Real x, Real limit) { return select(limit > x, limit, x); }
Real clamp_magnitude(Real x, double limit) { return at_most(at_least(x, -limit), limit); }

Real polynomial(Real x, const Coefficients& coefficients) {
  const std::initializer_list<double> list = x.pick(coefficients.for_float, coefficients.for_double);
  Real sum = *std::rbegin(list);
  for (auto next = std::rbegin(list) + 1; next != std::rend(list); ++next) sum = fma(sum, x, *next);
  return sum;
}

}  // namespace fusee::codegen::math
