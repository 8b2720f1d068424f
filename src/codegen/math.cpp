#include "codegen/math.h"

#include <stdexcept>
#include <string>

#include "codegen/math/functions.h"
#include "codegen/math/libm.h"

namespace fusee::codegen {
namespace {

using scalar::Op;

math::Real formula(Op op, math::Real x, math::Real y) {
  switch (op) {
    case Op::Exp: return math::exp(x);
    case Op::Exp2: return math::exp2(x);
    case Op::Expm1: return math::expm1(x);
    case Op::Log: return math::log(x);
    case Op::Log2: return math::log2(x);
    case Op::Log10: return math::log10(x);
    case Op::Log1p: return math::log1p(x);
    case Op::Sin: return math::sin(x);
    case Op::Cos: return math::cos(x);
    case Op::Tan: return math::tan(x);
    case Op::Asin: return math::asin(x);
    case Op::Acos: return math::acos(x);
    case Op::Atan: return math::atan(x);
    case Op::Sinh: return math::sinh(x);
    case Op::Cosh: return math::cosh(x);
    case Op::Tanh: return math::tanh(x);
    case Op::Asinh: return math::asinh(x);
    case Op::Acosh: return math::acosh(x);
    case Op::Atanh: return math::atanh(x);
    case Op::Erf: return math::erf(x);
    case Op::Erfc: return math::erfc(x);
    case Op::Atan2: return math::atan2(x, y);
    case Op::Pow: return math::pow(x, y);
    case Op::Hypot: return math::hypot(x, y);
    case Op::Rem: return math::fmod(x, y);
    default: throw std::logic_error(std::string(info(op).name) + " is not a math function");
  }
}

}  // namespace

llvm::Value* emit_math(llvm::IRBuilder<>& ir, MathFeatures features, Op op, std::span<llvm::Value* const> operands) {
  const math::Emitter emitter{ir, features};
  llvm::SmallVector<math::Real, 2> reals;
  for (llvm::Value* operand : operands) reals.emplace_back(&emitter, operand);
  // The formulas owe their accuracy to fma. The few processors without it get the C library's answers.
  if (!features.fma || op == Op::Lgamma) return math::call_libm(op == Op::Rem ? "fmod" : info(op).name, reals).value();
  return formula(op, reals.front(), reals.back()).value();
}

}  // namespace fusee::codegen
