// The C++ API with symbolic floats, ints and sizes.
#include <ATen/ATen.h>
#include <fusee/fusee.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "api_helpers.h"

namespace {

using namespace fusee::api_test;

using at::Scalar;
using at::Tensor;
using c10::SymFloat;
using c10::SymInt;

constexpr fusee::Options kDynamic{.dynamic = true, .strict = true, .verify = true};

TEST(ApiSymbols, ASymFloatStaysSymbolicWhereverAScalarGoes) {
  const auto source = [](const Tensor& x, const SymFloat& rate) {
    const Scalar s(rate);
    return at::stack({x.tanh() * s, x + s, s - x, x / s, x.add(x, s), x.clamp(Scalar(rate * -1.0), s), x.abs().pow(s),
                      at::full({7}, s), x.masked_fill(x > s, s), at::leaky_relu(x, s), x.lerp(x.cos(), s)});
  };
  const auto f = fusee::compile(source, kStrictly);
  for (const double rate : {0.3, 0.1, 0.25, 0.45}) {
    const Tensor x = at::randn({7});
    EXPECT_THAT(f(x, rate), IsCloseTo(source(x, rate)));
  }
  EXPECT_THAT(f.stats(), Counted(1, 3, 0));
  EXPECT_THAT(f.stats().aten_ops, testing::IsEmpty());
}

TEST(ApiSymbols, WhatTakesThePlainValueIsGuarded) {
  const auto source = [](const Tensor& x, const SymFloat& rate) { return x * rate.guard_float(__FILE__, __LINE__); };
  const auto f = fusee::compile(source, kStrictly);
  const Tensor x = at::randn({7});
  for (const double rate : {0.3, 0.7, 0.3}) EXPECT_THAT(f(x, rate), IsCloseTo(x * rate));
  EXPECT_THAT(f.stats(), Counted(2, 1, 0));
}

TEST(ApiSymbols, AnOperatorThatWrapsItsScalarIsNeverStale) {
  const auto source = [](const Tensor& x, const SymFloat& rate) { return at::where(x > 0, x, Scalar(rate)); };
  const auto f = fusee::compile(source, kStrictly);
  const Tensor x = at::linspace(-1, 1, 7);
  for (const double rate : {0.3, 0.7, 0.9}) EXPECT_THAT(f(x, rate), IsCloseTo(source(x, rate)));
}

TEST(ApiSymbols, ABranchGuardsItsCondition) {
  const auto source = [](const Tensor& x, const SymFloat& rate) { return rate > 1.0 ? x * Scalar(rate) : x.sin(); };
  const auto f = fusee::compile(source, kStrictly);
  const Tensor x = at::randn({7});
  for (const double rate : {2.0, 0.5, 3.0, 0.25}) EXPECT_THAT(f(x, rate), IsCloseTo(source(x, rate)));
  EXPECT_THAT(f.stats(), Counted(2, 2, 0));
}

TEST(ApiSymbols, IntsAndSizesAreSymbolicOnceTheyChangeOrAsTheOptionSays) {
  const auto source = [](const Tensor& x, const SymInt& count) {
    return x.unsqueeze(0).expand_symint({count, x.sym_size(0)}) * Scalar(count + x.sym_size(0));
  };
  for (const auto& [dynamic, traces] : {std::pair<std::optional<bool>, int>{{}, 2}, {true, 1}, {false, 4}}) {
    const auto f = fusee::compile(source, {.dynamic = dynamic, .strict = true, .verify = true});
    for (const int64_t count : {2, 3, 5, 8}) {
      const Tensor x = at::randn({count + 7});
      EXPECT_THAT(f(x, count), IsCloseTo(source(x, count)));
    }
    EXPECT_THAT(f.stats(), Counted(traces, 4 - traces, 0));
  }
}

TEST(ApiSymbols, PlainSizesAreGuarded) {
  const auto f = fusee::compile([](const Tensor& x) { return x * x.sizes()[0]; }, kDynamic);
  for (const int64_t size : {2, 3, 2}) EXPECT_THAT(f(at::ones({size})), IsCloseTo(at::ones({size}) * size));
  EXPECT_THAT(f.stats(), Counted(2, 1, 0));
}

TEST(ApiSymbols, NumbersComeBackConcrete) {
  const auto f = fusee::compile(
      [](const Tensor& x, const std::optional<SymFloat>& rate) {
        return std::tuple(x.sym_size(0) * 2, rate.value_or(0.0) + 1.0, x.sum().item(), SymInt(7));
      },
      kDynamic);
  for (const int64_t size : {2, 3, 4}) {
    const auto [twice, next, sum, seven] = f(at::ones({size}), 0.5 * static_cast<double>(size));
    EXPECT_FALSE(twice.is_symbolic() || next.is_symbolic() || sum.isSymbolic());
    EXPECT_EQ(twice.expect_int(), 2 * size);
    EXPECT_EQ(next.expect_float(), (0.5 * static_cast<double>(size)) + 1);
    EXPECT_EQ(sum.toDouble(), size);
    EXPECT_EQ(seven.expect_int(), 7);
  }
  EXPECT_THAT(f.stats(), Counted(1, 2, 0));
}

TEST(ApiSymbols, DivisionFollowsCpp) {
  const auto source = [](const SymInt& n, const SymFloat& s) { return std::tuple(n / 2, n % 2, SymFloat(1.0) / s); };
  const auto f = fusee::compile(source, kDynamic);
  for (const int n : {5, 7, -5, 0, -7}) EXPECT_EQ(f(n, n), source(n, n));
}

TEST(ApiSymbols, SymbolsPassThroughANestedCall) {
  const auto inner = fusee::compile([](const Tensor& x, const SymFloat& rate) { return x * Scalar(rate); });
  const auto f = fusee::compile([&](const Tensor& x, const SymFloat& rate) { return inner(x, rate * 2.0); }, kStrictly);
  for (const double rate : {0.3, 0.7}) EXPECT_THAT(f(at::ones({3}), rate), IsCloseTo(at::full({3}, 2 * rate)));
  EXPECT_THAT(f.stats(), Counted(1, 1, 0));
}

TEST(ApiSymbols, ATraceKeepsItsNumbersConstant) {
  const Tensor x = at::ones({3});
  const auto graph = fusee::trace([](const Tensor& y, const SymFloat& rate) { return y * Scalar(rate); }, x, 0.5);
  EXPECT_THAT(graph(x, 0.5), IsCloseTo(x / 2));
  EXPECT_THROW(graph(x, 0.25), fusee::Error);
}

TEST(ApiSymbols, EdgeSizesTakeAProgramButNoTraceEvenOnManyThreads) {
  const auto f = fusee::compile([](const Tensor& x) { return x.exp().sum(0); }, kDynamic);
  f(at::randn({5, 3}));
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (const int64_t rows : {1, 0, 9, 1, 0}) {
        const Tensor x = at::randn({rows, 3});
        EXPECT_THAT(f(x), IsCloseTo(x.exp().sum(0)));
      }
    });
  }
  threads.clear();
  EXPECT_THAT(f.stats(), Counted(1, 20, 0));
  EXPECT_EQ(f.stats().programs, 2);
}

}  // namespace
