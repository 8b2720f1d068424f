// Values whose operators emit code, so that a math function reads as its formula. Each is a scalar or a vector.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <cstdint>
#include <initializer_list>
#include <limits>

#include "codegen/math.h"
#include "codegen/math/coefficients.h"

namespace fusee::codegen::math {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Emitter {
  llvm::IRBuilder<>& ir;
  MathFeatures features;
};

struct Mask {
  const Emitter* emitter;
  llvm::Value* value;
};

/// A float or a double. A plain number converts to it, and takes the type of the operands beside it.
class Real {
 public:
  Real(const Emitter* emitter, llvm::Value* value) : emitter_(emitter), value_(value) {}
  Real(double number) : number_(number) {}  // NOLINT(google-explicit-constructor): formulas hold numbers.

  bool is_number() const { return value_ == nullptr; }
  /// The value, or the number as a constant of `type`.
  llvm::Value* as(llvm::Type* type) const { return is_number() ? llvm::ConstantFP::get(type, number_) : value_; }

  /// The rest is not for plain numbers.
  const Emitter* emitter() const { return emitter_; }
  llvm::IRBuilder<>& ir() const { return emitter_->ir; }
  llvm::Value* value() const { return value_; }
  llvm::Type* type() const { return value_->getType(); }
  Real with(llvm::Value* value) const { return {emitter_, value}; }

  bool is_float() const { return type()->getScalarType()->isFloatTy(); }
  template <class T>
  T pick(T for_float, T for_double) const {
    return is_float() ? for_float : for_double;
  }
  int width() const { return pick(32, 64); }
  int mantissa_bits() const { return pick(23, 52); }
  int exponent_bias() const { return pick(127, 1023); }

 private:
  const Emitter* emitter_ = nullptr;
  llvm::Value* value_ = nullptr;
  double number_ = 0;
};

/// The bits of a Real, as an unsigned integer that wraps around.
class Bits {
 public:
  explicit Bits(Real real);

  Real real() const { return like_.with(like_.ir().CreateBitCast(value_, like_.type())); }
  llvm::Value* value() const { return value_; }
  /// The bits of `number` in the same format.
  Bits of(double number) const { return Bits(like_.with(Real(number).as(like_.type()))); }
  Mask is_top_set() const;

  Bits operator+(int64_t amount) const;
  Bits operator+(Bits other) const { return with(like_.ir().CreateAdd(value_, other.value_)); }
  Bits operator-(Bits other) const { return with(like_.ir().CreateSub(value_, other.value_)); }
  Bits operator&(Bits other) const { return with(like_.ir().CreateAnd(value_, other.value_)); }
  Bits operator^(Bits other) const { return with(like_.ir().CreateXor(value_, other.value_)); }
  Bits operator<<(int count) const { return with(like_.ir().CreateShl(value_, count)); }
  Bits operator>>(int count) const { return with(like_.ir().CreateLShr(value_, count)); }

 private:
  Bits with(llvm::Value* value) const;

  Real like_;
  llvm::Value* value_;
};

Real operator-(Real x);
Real operator+(Real a, Real b);
Real operator-(Real a, Real b);
Real operator*(Real a, Real b);
Real operator/(Real a, Real b);
/// `a * b + c`, with one rounding.
Real fma(Real a, Real b, Real c);
Real abs(Real x);
Real sqrt(Real x);
Real trunc(Real x);
Real copysign(Real magnitude, Real sign);

/// As in C++: with a NaN, only `!=` is true.
Mask operator<(Real a, Real b);
Mask operator>(Real a, Real b);
Mask operator==(Real a, Real b);
Mask operator!=(Real a, Real b);
Mask operator&(Mask a, Mask b);
Mask operator|(Mask a, Mask b);
/// At least one of the choices must not be a plain number.
Real select(Mask condition, Real if_true, Real if_false);
/// `number` in the type of `like`.
Real constant(Real like, double number);

/// These keep a NaN in `x`.
Real at_most(Real x, Real limit);
Real at_least(Real x, Real limit);
Real clamp_magnitude(Real x, double limit);

Real polynomial(Real x, const Coefficients& coefficients);

}  // namespace fusee::codegen::math
