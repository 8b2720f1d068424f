// Measures the math functions against the C library in long double. FUSEE_MATH_BATCHES=1000 makes the sweep dense,
// and prints the table of docs/math.md.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <numbers>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "codegen/jit.h"
#include "loops/builder.h"

namespace fusee::codegen {
namespace {

using scalar::Op;

constexpr int kBatch = 4096;
constexpr double kLargestError = 4;

template <class T>
T libm(Op op, T x, T y) {
  switch (op) {
    case Op::Exp: return std::exp(x);
    case Op::Exp2: return std::exp2(x);
    case Op::Expm1: return std::expm1(x);
    case Op::Log: return std::log(x);
    case Op::Log2: return std::log2(x);
    case Op::Log10: return std::log10(x);
    case Op::Log1p: return std::log1p(x);
    case Op::Sin: return std::sin(x);
    case Op::Cos: return std::cos(x);
    case Op::Tan: return std::tan(x);
    case Op::Asin: return std::asin(x);
    case Op::Acos: return std::acos(x);
    case Op::Atan: return std::atan(x);
    case Op::Sinh: return std::sinh(x);
    case Op::Cosh: return std::cosh(x);
    case Op::Tanh: return std::tanh(x);
    case Op::Asinh: return std::asinh(x);
    case Op::Acosh: return std::acosh(x);
    case Op::Atanh: return std::atanh(x);
    case Op::Erf: return std::erf(x);
    case Op::Erfc: return std::erfc(x);
    case Op::Lgamma: return std::lgamma(x);
    case Op::Atan2: return std::atan2(x, y);
    case Op::Pow: return std::pow(x, y);
    case Op::Hypot: return std::hypot(x, y);
    default: return std::fmod(x, y);
  }
}

std::vector<Op> math_functions() {
  std::vector<Op> ops;
  for (int op = static_cast<int>(Op::Exp); op <= static_cast<int>(Op::Hypot); ++op) ops.push_back(static_cast<Op>(op));
  ops.push_back(Op::Rem);
  return ops;
}

/// The host, and AVX2 if the host can run that too.
std::vector<Jit> machines() {
  std::vector<Jit> jits{Jit()};
  if (jits[0].target().vector_bytes > 32) jits.emplace_back("x86-64-v3");
  return jits;
}

template <class T>
struct Operands {
  std::vector<T> x = std::vector<T>(kBatch);
  std::vector<T> y = std::vector<T>(kBatch);
};

template <class T>
class MathKernel {
 public:
  /// By default, with the lanes of one register.
  MathKernel(const Jit& jit, Op op, int lanes = 0) {
    const scalar::DType dtype = sizeof(T) == 4 ? scalar::DType::F32 : scalar::DType::F64;
    loops::Builder builder;
    // y comes last, as the kernel drops a buffer that it does not use.
    const int result = builder.add_buffer({.written = true});
    const int x = builder.add_buffer({});
    const int y = builder.add_buffer({});
    loops::Loop loop;
    loop.extent = kBatch;
    loop.lanes = lanes == 0 ? jit.target().vector_bytes / scalar::size_of(dtype) : lanes;
    const sym::Expr i = builder.open(loop);
    std::vector operands{builder.load(x, dtype, i), builder.load(y, dtype, i)};
    operands.resize(scalar::info(op).arity);
    builder.store(result, i, builder.compute(op, dtype, operands));
    builder.close();
    const loops::Nest nest = std::move(builder).finish();
    library_ = jit.compile(std::array{&nest});
  }

  std::vector<T> operator()(Operands<T> operands) const {
    std::vector<T> results(kBatch);
    const std::array<void*, 3> buffers{results.data(), operands.x.data(), operands.y.data()};
    library_.kernels[0](buffers.data(), 0, 1);
    return results;
  }

  T operator()(T x, T y = 0) const { return (*this)({std::vector<T>(kBatch, x), std::vector<T>(kBatch, y)})[0]; }

 private:
  Library library_;
};

/// Every pair of the values at which something special happens.
template <class T>
Operands<T> special_operands() {
  using Limits = std::numeric_limits<T>;
  const T overflow = std::log(Limits::max());
  std::vector<T> values{0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 10, 27, 100, 1e10, 1e30, std::numbers::pi_v<T>};
  values.insert(values.end(),
                {Limits::denorm_min(), Limits::min() / 3, Limits::min(), Limits::epsilon(), Limits::max(),
                 Limits::infinity(), Limits::quiet_NaN(), 1 - Limits::epsilon() / 2, 1 + Limits::epsilon(),
                 1 / Limits::epsilon() + 1, Limits::max_exponent, overflow, std::nextafter(overflow, T{0}),
                 overflow + T{0.5}, overflow + 1, -std::log(Limits::denorm_min())});
  for (size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  Operands<T> operands;
  for (size_t i = 0; i < values.size() * values.size(); ++i) {
    operands.x.at(i) = values[i % values.size()];
    operands.y.at(i) = values[i / values.size()];
  }
  return operands;
}

template <class T>
class Sampler {
 public:
  Operands<T> batch(Op op) {
    Operands<T> operands;
    for (int i = 0; i < kBatch; ++i) {
      const T x = operands.x[i] = number();
      // A power is hardest near overflow and underflow, and a random exponent is seldom there.
      const bool aim = op == Op::Pow && i % 2 == 0;
      const T y = aim ? uniform() * kLogRange / std::log(std::abs(x)) : number();
      operands.y[i] = aim && x < 0 ? std::round(y) : y;
    }
    return operands;
  }

 private:
  static constexpr double kLogRange = sizeof(T) == 4 ? 105 : 750;

  double uniform() { return static_cast<double>(static_cast<int64_t>(random_())) * 0x1p-63; }
  double scaled(int least, int most) {
    return std::ldexp(uniform(), least + static_cast<int>(random_() % (most - least)));
  }

  T number() {
    switch (random_() % 8) {
      case 0: return std::bit_cast<std::array<T, 8 / sizeof(T)>>(random_())[0];
      case 1: return std::copysign(1 + scaled(-std::numeric_limits<T>::digits, 0), uniform());
      case 2: return std::round(scaled(1, sizeof(T) == 4 ? 20 : 42)) * std::numbers::pi_v<long double> / 2;
      case 3: return scaled(-30, 45);
      case 4: return uniform() * kLogRange;
      default: return scaled(-1, 6);
    }
  }

  std::mt19937_64 random_{1};
};

/// Infinite unless NaN, overflow, exact zeros and the sign are all as they should be.
template <class T>
double error_in_ulp(T got, long double exact) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(exact) || std::isnan(got)) return std::isnan(exact) && std::isnan(got) ? 0 : kWrong;
  if (std::signbit(got) != std::signbit(exact)) return kWrong;
  if (std::isinf(rounded) || exact == 0) return got == rounded ? 0 : kWrong;
  const int exponent = std::max(std::ilogb(exact), std::numeric_limits<T>::min_exponent - 1);
  return std::ldexp(std::abs(got - exact), std::numeric_limits<T>::digits - 1 - exponent);
}

/// The largest error on each machine.
template <class T>
std::vector<double> measure(Op op, int batches) {
  std::vector<MathKernel<T>> kernels;
  for (const Jit& jit : machines()) kernels.emplace_back(jit, op);
  std::vector<double> largest(kernels.size());
  Sampler<T> sampler;
  for (int batch = 0; batch <= batches; ++batch) {
    const Operands<T> operands = batch == 0 ? special_operands<T>() : sampler.batch(op);
    std::vector<long double> exact(kBatch);
    for (int i = 0; i < kBatch; ++i) exact[i] = libm<long double>(op, operands.x[i], operands.y[i]);
    for (size_t machine = 0; machine < kernels.size(); ++machine) {
      const std::vector<T> got = kernels[machine](operands);
      for (int i = 0; i < kBatch; ++i) {
        const double error = error_in_ulp(got[i], exact[i]);
        if (error <= largest[machine]) continue;
        largest[machine] = error;
        EXPECT_LE(error, op == Op::Rem ? 0 : kLargestError)
            << "machine " << machine << " gives " << got[i] << " for " << operands.x[i] << ", " << operands.y[i]
            << " in " << 8 * sizeof(T) << " bits";
      }
    }
  }
  return largest;
}

template <class T>
void expect_same_bits(const std::vector<T>& got, const std::vector<T>& want, const Operands<T>& operands) {
  for (int i = 0; i < kBatch; ++i) {
    ASSERT_EQ(error_in_ulp(got[i], want[i]), 0) << got[i] << " for " << operands.x[i] << ", " << operands.y[i];
  }
}

template <class T>
void expect_libm(const Jit& jit, Op op) {
  const Operands<T> operands = Sampler<T>().batch(op);
  std::vector<T> want(kBatch);
  for (int i = 0; i < kBatch; ++i) want[i] = libm(op, operands.x[i], operands.y[i]);
  expect_same_bits(MathKernel<T>(jit, op)(operands), want, operands);
}

std::vector<Op> vector_functions() {
  std::vector<Op> ops = math_functions();
  std::erase(ops, Op::Lgamma);
  return ops;
}

class MathError : public testing::TestWithParam<Op> {};

TEST_P(MathError, IsAtMostFourUlp) {
  const char* dense = std::getenv("FUSEE_MATH_BATCHES");
  const int batches = dense == nullptr ? 4 : std::stoi(dense);
  const std::vector<double> floats = measure<float>(GetParam(), batches);
  const std::vector<double> doubles = measure<double>(GetParam(), batches);
  if (dense == nullptr) return;
  std::printf("| `%s` | %.2f | %.2f | %.2f | %.2f |\n", std::string(scalar::info(GetParam()).name).c_str(),
              floats.front(), floats.back(), doubles.front(), doubles.back());
}

INSTANTIATE_TEST_SUITE_P(Math, MathError, testing::ValuesIn(vector_functions()),
                         [](const auto& test) { return std::string(scalar::info(test.param).name); });

template <class T>
class Math : public testing::Test {};
using MathTypes = testing::Types<float, double>;
TYPED_TEST_SUITE(Math, MathTypes, );

// Between them, these use every instruction and branch that depends on the number of lanes.
TYPED_TEST(Math, AnyNumberOfLanesGivesTheSameBits) {
  for (const Jit& jit : machines()) {
    for (const Op op : {Op::Exp, Op::Log, Op::Erf, Op::Sin, Op::Rem}) {
      const Operands<TypeParam> operands = Sampler<TypeParam>().batch(op);
      const std::vector<TypeParam> want = MathKernel<TypeParam>(jit, op)(operands);
      for (const int lanes : {1, 2, 64}) {
        SCOPED_TRACE(std::string(scalar::info(op).name) + " in lanes: " + std::to_string(lanes));
        expect_same_bits(MathKernel<TypeParam>(jit, op, lanes)(operands), want, operands);
      }
    }
  }
}

TYPED_TEST(Math, LgammaIsTheLibrarys) { expect_libm<TypeParam>(Jit(), Op::Lgamma); }

#ifdef __x86_64__
TYPED_TEST(Math, WithoutFmaAllAreTheLibrarys) {
  const Jit jit("x86-64-v2");
  for (const Op op : math_functions()) expect_libm<TypeParam>(jit, op);
}
#endif

// Programs floor these, compare them with ==, or subtract them from one.
TYPED_TEST(Math, RoundResultsAreExact) {
  using Kernel = MathKernel<TypeParam>;
  for (const Jit& jit : machines()) {
    for (const Op op : {Op::Exp, Op::Cos, Op::Cosh, Op::Erfc})
      EXPECT_EQ(Kernel(jit, op)(0), 1) << scalar::info(op).name;
    for (const Op op : {Op::Tanh, Op::Erf, Op::Expm1}) EXPECT_EQ(Kernel(jit, op)(-50), -1) << scalar::info(op).name;
    EXPECT_EQ(Kernel(jit, Op::Exp)(-1e30), 0);
    const Kernel exp2(jit, Op::Exp2);
    const Kernel log2(jit, Op::Log2);
    for (int n = -149; n < 128; ++n) {
      EXPECT_EQ(exp2(n), std::ldexp(1.0, n));
      EXPECT_EQ(log2(std::ldexp(1.0, n)), n);
    }
    const Kernel log10(jit, Op::Log10);
    for (int n = 0; n <= 22; ++n) EXPECT_EQ(log10(std::pow(10.0, n)), n);
    const Kernel pow(jit, Op::Pow);
    for (int base = 2; base < 200; ++base) {
      for (int n = 1; std::pow(base, n) < 0x1p24; ++n) EXPECT_EQ(pow(base, n), std::pow(base, n)) << base << "^" << n;
    }
  }
}

}  // namespace
}  // namespace fusee::codegen
