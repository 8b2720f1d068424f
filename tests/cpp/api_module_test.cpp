// The C++ API on torch::nn modules.
#include <fusee/fusee.h>
#include <gtest/gtest.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>

namespace {

namespace nn = torch::nn;

class ApiModule : public testing::Test {
 protected:
  static constexpr fusee::Options kOptions{.dynamic = {}, .strict = true, .verify = true};

  /// Twice, so that a program answers even if the first call traces.
  template <typename Compiled, typename Module>
  void expect_same(const Compiled& compiled, Module& module) const {
    const int64_t compiled_calls = compiled.stats().compiled_calls;
    for (int call = 0; call < 2; ++call) {
      const at::Tensor x = at::randn({8, 4}, module->parameters().front().scalar_type());
      EXPECT_TRUE(at::allclose(compiled(x), module->forward(x), 1e-4, 1e-5));
    }
    EXPECT_GT(compiled.stats().compiled_calls, compiled_calls);
  }

 private:
  c10::NoGradGuard no_grad_;
};

struct Tower : nn::Module {
  at::Tensor forward(const at::Tensor& x) { return head(x).relu(); }

  nn::Linear head = register_module("head", nn::Linear(4, 3));
};

TEST_F(ApiModule, FollowsTheModeOfEverySubmodule) {
  nn::Sequential model(nn::Linear(4, 4), nn::BatchNorm1d(4));
  const auto compiled = fusee::compile(model, kOptions);
  expect_same(compiled, model);
  model[1]->eval();
  expect_same(compiled, model);
  model->train();
  expect_same(compiled, model);
  EXPECT_EQ(compiled.stats().traces, 2);
  EXPECT_EQ(model->named_buffers()["1.num_batches_tracked"].item<int64_t>(), 8);
}

TEST_F(ApiModule, FollowsItsParametersAndSubmodules) {
  auto model = std::make_shared<Tower>();
  const auto compiled = fusee::compile(model, kOptions);
  expect_same(compiled, model);
  model->head->weight.normal_();
  expect_same(compiled, model);
  EXPECT_EQ(compiled.stats().traces, 1);

  model->head->bias = at::ones({3});
  expect_same(compiled, model);
  model->head = model->replace_module("head", nn::Linear(4, 3));
  expect_same(compiled, model);
  model->to(at::kDouble);
  expect_same(compiled, model);
}

struct Tempered : nn::Module {
  at::Tensor forward(const at::Tensor& x, const c10::SymFloat& temperature) {
    return head(x) / at::Scalar(temperature);
  }

  nn::Linear head = register_module("head", nn::Linear(4, 3));
};

TEST_F(ApiModule, TakesAPlainNumberForASymFloatOfItsForward) {
  const auto model = std::make_shared<Tempered>();
  const auto compiled = fusee::compile(model, kOptions);
  const at::Tensor x = at::randn({8, 4});
  for (const double temperature : {0.7, 0.9, 1.1}) {
    EXPECT_TRUE(at::allclose(compiled(x, temperature), model->forward(x, temperature), 1e-4, 1e-5));
  }
  EXPECT_EQ(compiled.stats().traces, 1);
}

}  // namespace
