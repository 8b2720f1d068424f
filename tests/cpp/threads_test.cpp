// Threads that call and trace at once through the C++ API. They are at their best under ThreadSanitizer.
#include <ATen/ATen.h>
#include <fusee/fusee.h>
#include <gtest/gtest.h>
#include <torch/csrc/autograd/autograd.h>

#include <functional>
#include <latch>
#include <thread>

#include "api_helpers.h"

namespace fusee::api_test {
namespace {

using at::Tensor;
using TakesScale = std::function<Tensor(const Tensor&, const c10::SymFloat&)>;

constexpr Options kStrictOnly{.dynamic = {}, .strict = true};

void run_at_once(int count, const std::function<void(int)>& work) {
  std::latch start(count);
  std::vector<std::jthread> threads(count);
  for (int thread = 0; thread < count; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      start.arrive_and_wait();
      work(thread);
    });
  }
}

auto layer_over(const Tensor& weight) {
  return [weight](const Tensor& x, const c10::SymFloat& scale) { return (x.mm(weight) * at::Scalar(scale)).tanh(); };
}

void expect_same_values(const TakesScale& compiled, const TakesScale& source, int thread) {
  for (int call = 0; call < 12; ++call) {
    const Tensor x = at::randn({2 + ((thread + call) % 4), 4});
    EXPECT_THAT(compiled(x, 0.1 * call), IsCloseTo(source(x, 0.1 * call)));
  }
}

TEST(Threads, ThoseThatMakeTheSameFirstCallShareOneTrace) {
  const auto source = layer_over(at::randn({4, 3}));
  const auto f = fusee::compile(source, kStrictOnly);
  const Tensor x = at::randn({2, 4});
  const Tensor want = source(x, 0.5);
  run_at_once(40, [&](int) { EXPECT_THAT(f(x, 0.5), IsCloseTo(want)); });
  EXPECT_EQ(f.stats().traces, 1);
}

TEST(Threads, ShareAFunctionWithChangingSizesAndFloats) {
  for (const bool freeze : {false, true}) {
    const auto source = layer_over(at::randn({4, 3}));
    const auto f = fusee::compile(source, {.dynamic = {}, .freeze = freeze, .strict = true});
    run_at_once(4, [&](int thread) {
      expect_same_values(f, std::cref(source), thread);
      EXPECT_GT(f.stats().programs, 0);
    });
    EXPECT_EQ(f.stats().traces, 2);
  }
}

TEST(Threads, TraceDifferentFunctionsOverOneWeight) {
  const auto source = layer_over(at::randn({4, 3}));
  run_at_once(4, [&](int thread) {
    const auto f = fusee::compile(source, kStrictOnly);
    expect_same_values(f, std::cref(source), thread);
    // The others' calls own the weight for a moment, and a trace that has counted them may have to be made again.
    EXPECT_GE(f.stats().compiled_calls, 4);
    EXPECT_EQ(f.stats().eager_calls, 0);
  });
}

TEST(Threads, DifferentiateOneFunction) {
  const Tensor weight = at::randn({4, 3}).requires_grad_();
  const auto source = layer_over(weight);
  const auto f = fusee::compile(source, kStrictOnly);
  const auto gradient_of = [&](const TakesScale& function) {
    return [&weight, function](const Tensor& x, const c10::SymFloat& scale) {
      return torch::autograd::grad({function(x, scale).sum()}, {weight}).front();
    };
  };
  run_at_once(4, [&](int thread) { expect_same_values(gradient_of(f), gradient_of(std::cref(source)), thread); });
  EXPECT_EQ(f.stats().traces, 2);
}

}  // namespace
}  // namespace fusee::api_test
