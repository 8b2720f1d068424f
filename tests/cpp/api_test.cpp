// The C++ API on callables. Modules are in api_module_test.cpp.
#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include <fusee/fusee.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "api_helpers.h"

namespace {

using namespace fusee::api_test;

using at::Tensor;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Api, CompilesALambdaToOneKernel) {
  const auto f =
      fusee::compile([](const Tensor& x, const c10::SymFloat& rate) { return x.tanh() * at::Scalar(rate); }, kStrictly);
  for (int call = 0; call < 3; ++call) {
    const Tensor x = at::randn({5, 7});
    EXPECT_THAT(f(x, 0.5), IsCloseTo(x.tanh() * 0.5));
  }
  EXPECT_THAT(f.stats(), Counted(1, 2, 0));
  EXPECT_EQ(f.stats().kernels, 1);
  EXPECT_THAT(f.stats().aten_ops, ElementsAre());
}

TEST(Api, GuardsConstantsByTypeAndBits) {
  const auto f = fusee::compile([](const Tensor& x, const auto& factor) { return x * factor; }, kStrictly);
  const Tensor x = at::ones({2}, at::kInt);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(f(x, int64_t{0}).scalar_type(), at::kInt);
    EXPECT_FALSE(f(x, 0.0).signbit().any().item<bool>());
    EXPECT_TRUE(f(x, -0.0).signbit().all().item<bool>());
    EXPECT_EQ(f(x, at::Scalar(2)).scalar_type(), at::kInt);
    EXPECT_EQ(f(x, at::Scalar(2.0)).scalar_type(), at::kFloat);
  }
  EXPECT_THAT(f.stats(), Counted(5, 5, 0));
}

TEST(Api, PassesContainersInAndOut) {
  const auto f = fusee::compile(
      [](const std::vector<Tensor>& rows, const std::optional<Tensor>& bias, std::string_view how) {
        const Tensor joined = how == "stack" ? at::stack(rows) : at::cat(rows);
        return std::tuple(std::array{joined, bias ? joined + *bias : Tensor()},
                          std::pair(joined.dim(), std::string(how)), std::vector{true, bias.has_value()});
      },
      kStrictly);
  for (int round = 0; round < 2; ++round) {
    const std::vector rows{at::randn({3}), at::randn({3})};
    const auto [tensors, facts, flags] = f(rows, std::optional(rows[0]), "stack");
    EXPECT_THAT(tensors[1], IsCloseTo(at::stack(rows) + rows[0]));
    EXPECT_EQ(facts, std::pair(int64_t{2}, std::string("stack")));
    EXPECT_THAT(flags, ElementsAre(true, true));
    EXPECT_FALSE(std::get<0>(f(rows, std::nullopt, std::string("cat")))[1].defined());
  }
  EXPECT_THAT(f.stats(), Counted(2, 2, 0));
}

void decay(Tensor& x) { x.mul_(0.5); }

TEST(Api, WritesThroughAPlainFunctionThatReturnsNothing) {
  const auto f = fusee::compile(decay, kStrictly);
  Tensor x = at::full({3}, 8.0);
  const int64_t version = x._version();
  for (int call = 0; call < 3; ++call) f(x);
  EXPECT_THAT(x, IsCloseTo(at::ones({3})));
  EXPECT_EQ(x._version(), version + 3);
  EXPECT_THAT(f.stats(), Counted(1, 2, 0));
}

TEST(Api, ReturnsTheValueThatEachCallReads) {
  const auto f = fusee::compile([](const Tensor& x) { return x.sum().item<double>(); }, kStrictly);
  for (const double value : {1.0, 2.0, 1.0}) EXPECT_EQ(f(at::full({1}, value)), value);
  EXPECT_THAT(f.stats(), Counted(2, 1, 0));
}

TEST(Api, RecordsLiteralsThatAreFilledThroughAPointer) {
  const auto f = fusee::compile([](const Tensor& x) { return at::tensor({1.0F, 2.0F}).add_(x); }, kStrictly);
  for (int call = 0; call < 3; ++call) EXPECT_THAT(f(at::ones({2})), IsCloseTo(at::tensor({2.0F, 3.0F})));
  EXPECT_THAT(f.stats(), Counted(1, 2, 0));
}

TEST(Api, ReadsClosedOverTensorsAfreshAndNoticesTheirReplacement) {
  Tensor weight = at::ones({3});
  const auto f = fusee::compile([&](const Tensor& x) { return x * weight; }, kStrictly);
  const Tensor x = at::randn({3});
  f(x);
  weight.add_(1);
  EXPECT_THAT(f(x), IsCloseTo(x * 2));
  weight.set_data(at::ones({1}));
  EXPECT_THAT(f(x), IsCloseTo(x));
  EXPECT_THAT(f.stats(), Counted(2, 1, 0));
  weight = at::zeros({1});
  EXPECT_THAT(f(x), IsCloseTo(at::zeros({3})));
}

TEST(Api, TellsAnArgumentFromTheSameTensorClosedOver) {
  const c10::NoGradGuard no_grad;
  for (const bool requires_grad : {false, true}) {
    const Tensor weight = at::ones({3}).requires_grad_(requires_grad);
    const auto f = fusee::compile([&](const Tensor& x) { return x - 2 * weight; }, kStrictly);
    f(weight);
    EXPECT_THAT(f(at::zeros({3}).requires_grad_(requires_grad)), IsCloseTo(-2 * weight));
  }
}

TEST(Api, RunsEagerlyAndWarnsOnceWhereATraceCannotBeTrusted) {
  Warnings warnings;
  const auto f = fusee::compile([](const Tensor& x) { return x * x.const_data_ptr<float>()[0]; });
  for (const double value : {2.0, 3.0, 4.0}) EXPECT_EQ(f(at::full({1}, value)).item<float>(), value * value);
  EXPECT_THAT(warnings.messages, ElementsAre(testing::AllOf(HasSubstr("api_test.cpp:"), HasSubstr("memory directly"))));
  EXPECT_THAT(f.stats(), Counted(1, 0, 2));
}

TEST(Api, RefusesAFunctionThatRebindsAClosedOverTensor) {
  Warnings warnings;
  Tensor total = at::zeros({2});
  const Tensor first = total;
  const auto f = fusee::compile([&](const Tensor& x) { return total = total + x; });
  for (int call = 0; call < 3; ++call) f(at::ones({2}));
  EXPECT_THAT(total, IsCloseTo(first + 3));
  EXPECT_THAT(warnings.messages, ElementsAre(HasSubstr("stores a traced tensor")));
}

TEST(Api, CompilesAFunctionOnceItHasFilledItsCache) {
  Tensor table;
  const auto f = fusee::compile(
      [&](const Tensor& x) {
        if (!table.defined()) table = at::arange(3);
        return x + table;
      },
      kStrictly);
  for (int call = 0; call < 3; ++call) EXPECT_THAT(f(at::ones({3})), IsCloseTo(at::arange(1.0, 4.0)));
  EXPECT_THAT(f.stats(), Counted(2, 1, 0));
}

TEST(Api, AnAssignmentToAnArgumentReachesTheCaller) {
  Warnings warnings;
  const auto f = fusee::compile([](std::vector<Tensor>& history) { history.back() = history.back() + 1; });
  std::vector history{at::zeros({2})};
  for (int call = 0; call < 3; ++call) f(history);
  EXPECT_THAT(history.back(), IsCloseTo(at::full({2}, 3.0)));
  EXPECT_THAT(warnings.messages, ElementsAre(HasSubstr("assigns to an argument")));
}

TEST(Api, StrictThrowsForMemoryOfUnknownOrigin) {
  std::array values{1.0F, 2.0F};
  const auto f = fusee::compile([&] { return at::from_blob(values.data(), {2}); }, kStrictly);
  EXPECT_THAT(f, ThrowsMessage<fusee::Error>(HasSubstr("made past the dispatcher")));
}

TEST(Api, AnErrorIsEagersOwnAndLeavesTheFunctionUsable) {
  const auto f = fusee::compile([](const Tensor& x, const Tensor& at) { return x.index_select(0, at) + 1; }, kStrictly);
  const Tensor x = at::arange(3);
  for (int round = 0; round < 2; ++round) {
    EXPECT_THROW(f(x, at::tensor({int64_t{3}})), c10::IndexError);
    EXPECT_EQ(f(x, at::tensor({int64_t{2}})).item<int64_t>(), 3);
  }
  EXPECT_THAT(f.stats(), Counted(2, 1, 1));
}

TEST(Api, ManyThreadsTraceAndCallAtOnce) {
  constexpr int kThreads = 4;
  constexpr int kCalls = 50;
  const auto f = fusee::compile([](const Tensor& x) { return x * 2 + 1; }, kStrictly);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&] {
      for (int call = 0; call < kCalls; ++call) {
        const Tensor x = at::randn({1 + (call % 3)});
        EXPECT_THAT(f(x), IsCloseTo(x * 2 + 1));
      }
    });
  }
  threads.clear();
  EXPECT_LE(f.stats().traces, 3 * kThreads);
  EXPECT_EQ(f.stats().traces + f.stats().compiled_calls, kThreads * kCalls);
}

TEST(Api, ATraceIsShownAndRunsOnATen) {
  const auto graph = fusee::trace([](const Tensor& x) { return x.t().add_(1).sum(0); }, at::zeros({2, 3}));
  EXPECT_THAT(graph.ops(), ElementsAre("aten::t", "aten::add.Scalar", "aten::sum.dim_IntList"));
  EXPECT_THAT(graph.str(), HasSubstr("aten::add.Scalar"));
  const Tensor x = at::ones({2, 3});
  EXPECT_THAT(graph(x), IsCloseTo(at::full({2}, 6.0)));
  EXPECT_THAT(x, IsCloseTo(at::full({2, 3}, 2.0)));
  EXPECT_THAT([&] { graph(x.t()); },
              ThrowsMessage<fusee::Error>(HasSubstr("tensor 0.shape is [3, 2], and was [2, 3]")));
}

}  // namespace
