// Saving and loading, with no Python in the process.
#include <fusee/fusee.h>
#include <fusee/optim.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>
#include <unistd.h>

#include "api_helpers.h"

namespace fusee::api_test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class SavedTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  template <typename Function>
  Loaded reload(const Function& function) const {
    save(function, path_);
    return load(path_);
  }

 private:
  std::filesystem::path path_ = c10::str(testing::TempDir(), "saved by ", getpid(), ".fusee");
};

struct Regressor : torch::nn::Module {
  at::Tensor forward(const at::Tensor& x) { return dropout(linear(x)); }

  torch::nn::Linear linear = register_module("linear", torch::nn::Linear(3, 2));
  torch::nn::Dropout dropout = register_module("dropout", torch::nn::Dropout(0.9));
};

TEST_F(SavedTest, SizesAndFloatsStaySymbolic) {
  const at::Tensor weight = at::randn({4});
  const auto source = [&](const std::vector<at::Tensor>& xs, const c10::SymFloat& rate, const std::string& kind) {
    const at::Tensor y = (xs[0] + xs[1]) * weight * at::Scalar(rate);
    return std::tuple(kind == "sum" ? y.sum(0) : y, y.sym_size(0) + 1, std::optional<bool>(true));
  };
  const auto compiled = compile(source, {.dynamic = true, .strict = true});
  compiled(std::vector{at::randn({3, 4}), at::randn({3, 4})}, 0.5, std::string("sum"));
  const Loaded loaded = reload(compiled);

  const std::vector xs{at::randn({7, 4}), at::randn({7, 4})};
  const Value got = loaded(xs, 2.0, "sum");
  EXPECT_THAT(got[0].tensor(), IsCloseTo(std::get<0>(source(xs, 2.0, "sum"))));
  EXPECT_EQ(got[1].to_int(), 8);
  EXPECT_TRUE(got[2].to_bool());
  EXPECT_THAT(loaded.stats(), Counted(0, 1, 0));
  EXPECT_THAT([&] { loaded(xs, 2.0, "all"); },
              ThrowsMessage<Error>(HasSubstr("argument 2 is 'all', and must be 'sum'")));
  EXPECT_THAT([&] { got.tensor(); }, ThrowsMessage<Error>(HasSubstr("is a tuple of 3 items, and not a tensor")));
  EXPECT_THAT([&] { got[3]; }, ThrowsMessage<Error>(HasSubstr("has no item 3")));
  EXPECT_THAT([&] { got["loss"]; }, ThrowsMessage<Error>(HasSubstr("has no item 'loss'")));
}

TEST_F(SavedTest, AModuleIsSavedInTheModeThatItIsIn) {
  const auto model = std::make_shared<Regressor>();
  const auto compiled = compile(model);
  const at::Tensor x = at::randn({5, 3});
  compiled(x);
  model->eval();
  EXPECT_THAT([&] { reload(compiled); }, ThrowsMessage<Error>(HasSubstr("Call it once more")));
  compiled(x);
  const Loaded loaded = reload(compiled);
  const at::Tensor y = loaded(x);
  EXPECT_THAT(y, IsCloseTo(model->forward(x)));

  loaded.set_state("linear.weight", at::zeros({2, 3}).requires_grad_());
  EXPECT_THAT(loaded(x).tensor(), IsCloseTo(loaded.state().at("linear.bias").tensor().expand({5, 2})));
}

TEST_F(SavedTest, AStepGoesOnTraining) {
  torch::nn::Linear model(3, 2);
  torch::optim::Adam optimizer(model->parameters(), 0.1);
  const auto train = [&](const at::Tensor& x) {
    watch(model);
    optimizer.zero_grad();
    const at::Tensor loss = model(x).square().mean();
    loss.backward();
    step(optimizer);
    return loss.detach();
  };
  const auto compiled = compile(train, {.strict = true});
  for (int i = 0; i < 3; ++i) compiled(at::randn({4, 3}));
  Loaded loaded = reload(compiled);
  for (int i = 0; i < 4; ++i) {
    const at::Tensor x = at::randn({4, 3});
    EXPECT_THAT(loaded(x).tensor(), IsCloseTo(train(x)));
    EXPECT_EQ(loaded.stats().eager_calls, 0);
    if (i == 1) loaded = reload(loaded);
  }
}

TEST_F(SavedTest, CodeCannotBeSaved) {
  const auto compiled = compile([](const at::Tensor& x) {
    after_call([] {});
    return x + 1;
  });
  compiled(at::randn({2}));
  EXPECT_THAT([&] { reload(compiled); }, ThrowsMessage<Error>(HasSubstr("a file holds no code")));
}

}  // namespace
}  // namespace fusee::api_test
