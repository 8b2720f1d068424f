// Training with torch::nn and torch::optim, against an eager twin.
#include <fusee/fusee.h>
#include <fusee/optim.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/utils/clip_grad.h>
#include <torch/optim.h>
#include <torch/serialize.h>

#include <sstream>

#include "api_helpers.h"

namespace fusee::api_test {
namespace {

namespace nn = torch::nn;
namespace optim = torch::optim;
using testing::HasSubstr;
using testing::ThrowsMessage;
using MakeOptimizer = std::function<std::unique_ptr<optim::Optimizer>(const std::vector<at::Tensor>&)>;

template <typename Optimizer, typename Options>
MakeOptimizer maker(const Options& options) {
  return
      [options](const std::vector<at::Tensor>& parameters) { return std::make_unique<Optimizer>(parameters, options); };
}

/// In float64, so that twins can be told apart from twins that round otherwise.
struct Network : nn::Module {
  explicit Network(bool normalises) {
    if (normalises) norm = register_module("norm", nn::BatchNorm1d(5));
    to(at::kDouble);
  }

  at::Tensor forward(const at::Tensor& x) { return output(norm ? norm(hidden(x).tanh()) : hidden(x).tanh()); }

  nn::Linear hidden = register_module("hidden", nn::Linear(3, 5));
  nn::BatchNorm1d norm = nullptr;
  nn::Linear output = register_module("output", nn::Linear(5, 2));
};

struct Trainer {
  Trainer(const MakeOptimizer& make, bool normalises) {
    at::manual_seed(0);
    model = std::make_shared<Network>(normalises);
    optimizer = make(model->parameters());
  }

  at::Tensor backward(const at::Tensor& x) const {
    optimizer->zero_grad();
    const at::Tensor loss = model->forward(x).square().mean();
    loss.backward();
    return loss.detach();
  }

  at::Tensor stock_step(const at::Tensor& x) const {
    at::Tensor loss = backward(x);
    optimizer->step();
    return loss;
  }

  at::Tensor step(const at::Tensor& x) const {
    watch(model);
    at::Tensor loss = backward(x);
    fusee::step(*optimizer);
    return loss;
  }

  std::shared_ptr<Network> model;
  std::unique_ptr<optim::Optimizer> optimizer;
};

MATCHER_P(IsTwinOf, want, "") {
  if (!arg.defined() || !want.defined()) return arg.defined() == want.defined();
  return arg.sizes() == want.sizes() && at::allclose(arg, want, 1e-9, 1e-11);
}

at::Tensor batch(int64_t rows = 8) { return at::randn({rows, 3}, at::kDouble); }

struct Twins {
  explicit Twins(const MakeOptimizer& make, bool normalises = false) : eager(make, normalises), own(make, normalises) {}

  auto compile_step(Options options = kStrictly) {
    return compile([this](const at::Tensor& x) { return own.step(x); }, options);
  }

  template <typename Change>
  void change_both(const Change& change) {
    change(eager);
    change(own);
  }

  void expect_alike() const {
    const std::vector<at::Tensor> parameters = eager.model->parameters();
    for (size_t i = 0; i < parameters.size(); ++i) {
      EXPECT_THAT(own.model->parameters()[i], IsTwinOf(parameters[i]));
      EXPECT_THAT(own.model->parameters()[i].grad(), IsTwinOf(parameters[i].grad()));
      EXPECT_EQ(own.model->parameters()[i]._version(), parameters[i]._version());
    }
    const std::vector<at::Tensor> buffers = eager.model->buffers();
    for (size_t i = 0; i < buffers.size(); ++i) EXPECT_THAT(own.model->buffers()[i], IsTwinOf(buffers[i]));
  }

  /// The eager twin takes libtorch's own steps.
  template <typename Step>
  void train(const Step& step, int steps, int64_t rows = 8) {
    for (int i = 0; i < steps; ++i) {
      const at::Tensor x = batch(rows);
      EXPECT_THAT(step(x), IsTwinOf(eager.stock_step(x)));
    }
    expect_alike();
  }

  Trainer eager;
  Trainer own;
};

const MakeOptimizer kAdam = maker<optim::Adam>(optim::AdamOptions(0.05));
const MakeOptimizer kSgd = maker<optim::SGD>(optim::SGDOptions(0.1));

class ApiOptimizer : public testing::TestWithParam<MakeOptimizer> {};

TEST_P(ApiOptimizer, StepsAsOneProgramUnderASchedulerAndLeavesItsStateRight) {
  Twins twins(GetParam());
  const auto step = twins.compile_step();
  optim::StepLR eager_schedule(*twins.eager.optimizer, 2, 0.7);
  optim::StepLR own_schedule(*twins.own.optimizer, 2, 0.7);
  for (int i = 0; i < 7; ++i) {
    twins.train(step, 1);
    eager_schedule.step();
    own_schedule.step();
  }
  EXPECT_THAT(step.stats(), Counted(2, 5, 0));
  EXPECT_THAT(step.stats().aten_ops, testing::IsEmpty());

  twins.train([&](const at::Tensor& x) { return twins.own.stock_step(x); }, 1);
  twins.train([&](const at::Tensor& x) { return twins.own.step(x); }, 1);
  twins.train(step, 1);
  EXPECT_THAT(step.stats(), Counted(2, 6, 0));
}

INSTANTIATE_TEST_SUITE_P(
    Stock, ApiOptimizer,
    testing::Values(kSgd, maker<optim::SGD>(optim::SGDOptions(0.1).momentum(0.9).dampening(0.2)),
                    maker<optim::SGD>(optim::SGDOptions(0.1).momentum(0.9).nesterov(true).weight_decay(0.1)), kAdam,
                    maker<optim::Adam>(optim::AdamOptions(0.05).betas({0.5, 0.6}).amsgrad(true).weight_decay(0.1)),
                    maker<optim::AdamW>(optim::AdamWOptions(0.05)), maker<optim::RMSprop>(optim::RMSpropOptions()),
                    maker<optim::RMSprop>(optim::RMSpropOptions().momentum(0.8).centered(true).weight_decay(0.1)),
                    maker<optim::Adagrad>(optim::AdagradOptions(0.1).lr_decay(0.3).weight_decay(0.1))));

TEST(ApiTraining, FollowsNumbersAndFlagsAmongTheOptions) {
  Twins twins(maker<optim::Adam>(optim::AdamOptions(0.05).betas({0.5, 0.6}).amsgrad(true)));
  const auto options = [](Trainer& trainer) -> optim::AdamOptions& {
    return dynamic_cast<optim::AdamOptions&>(trainer.optimizer->param_groups()[0].options());
  };
  const auto step = twins.compile_step();
  twins.train(step, 3);
  twins.change_both([&](Trainer& trainer) { options(trainer).betas({0.7, 0.3}).eps(1e-2); });
  twins.train(step, 2);
  EXPECT_THAT(step.stats(), Counted(2, 3, 0));
  twins.change_both([&](Trainer& trainer) { options(trainer).amsgrad(false); });
  twins.train(step, 2);
  EXPECT_THAT(step.stats(), Counted(3, 4, 0));
}

TEST(ApiTraining, FollowsAnOptimiserThatIsLoadedOrReplaced) {
  for (const MakeOptimizer& make : {kAdam, kSgd}) {
    Twins twins(make);
    const auto step = twins.compile_step();
    twins.train(step, 3);
    std::unordered_map<Trainer*, std::stringstream> saved;
    twins.change_both([&](Trainer& trainer) { torch::save(*trainer.optimizer, saved[&trainer]); });
    twins.train(step, 1);
    twins.change_both([&](Trainer& trainer) { torch::load(*trainer.optimizer, saved[&trainer]); });
    twins.train(step, 3);
    twins.change_both([&](Trainer& trainer) {
      trainer.optimizer = make(trainer.model->parameters());
      trainer.optimizer->param_groups()[0].options().set_lr(0.3);
    });
    twins.train(step, 3);
    EXPECT_GE(step.stats().compiled_calls, 5);
  }
}

TEST(ApiTraining, TwoStepsInOneCallCountTwice) {
  Twins twins(kAdam);
  const auto steps = compile([&](const at::Tensor& x) { return twins.own.step(x) + twins.own.step(x * 2); }, kStrictly);
  for (int call = 0; call < 4; ++call) {
    const at::Tensor x = batch();
    const at::Tensor first = twins.eager.stock_step(x);
    EXPECT_THAT(steps(x), IsTwinOf(first + twins.eager.stock_step(x * 2)));
  }
  twins.expect_alike();
  EXPECT_THAT(steps.stats(), Counted(2, 2, 0));
}

TEST(ApiTraining, FollowsBatchNormAndAWatchedModulesMode) {
  Twins twins(kSgd, /*normalises=*/true);
  const auto step = twins.compile_step();
  twins.train(step, 3);
  twins.change_both([](Trainer& trainer) { trainer.model->norm->eval(); });
  twins.train(step, 2);
  twins.change_both([](Trainer& trainer) { trainer.model->train(); });
  twins.train(step, 1);
  EXPECT_THAT(step.stats(), Counted(3, 3, 0));
}

TEST(ApiTraining, FollowsAParameterThatIsFrozenAndTheBatchSize) {
  Twins twins(kAdam);
  const auto step = twins.compile_step();
  twins.train(step, 3);
  for (const int64_t rows : {5, 6, 7}) twins.train(step, 1, rows);
  EXPECT_THAT(step.stats(), Counted(3, 3, 0));
  twins.change_both([](Trainer& trainer) { trainer.model->hidden->weight.requires_grad_(false); });
  twins.train(step, 4);
  EXPECT_GE(step.stats().compiled_calls, 5);
}

TEST(ApiTraining, ZeroGradIsRepeatedForParametersThatNobodyNamed) {
  Twins twins(kSgd);
  const auto backward = compile([&](const at::Tensor& x) { return twins.own.backward(x); }, kStrictly);
  twins.train(
      [&](const at::Tensor& x) {
        at::Tensor loss = backward(x);
        twins.own.optimizer->step();
        return loss;
      },
      5);
  EXPECT_THAT(backward.stats(), Counted(2, 3, 0));
}

TEST(ApiTraining, TheUpdateAloneCompiles) {
  for (const MakeOptimizer& make : {kAdam, kSgd}) {
    Twins twins(make);
    const auto update = compile([&] { step(*twins.own.optimizer); }, kStrictly);
    twins.train(
        [&](const at::Tensor& x) {
          at::Tensor loss = twins.own.backward(x);
          update();
          return loss;
        },
        4);
    EXPECT_GE(update.stats().compiled_calls, 2);
  }
}

TEST(ApiTraining, ACompiledModuleTrainsUnderAnEagerOptimiser) {
  Twins twins(kAdam, /*normalises=*/true);
  const auto model = compile(twins.own.model, kStrictly);
  twins.train(
      [&](const at::Tensor& x) {
        twins.own.optimizer->zero_grad();
        const at::Tensor loss = model(x).square().mean();
        loss.backward();
        twins.own.optimizer->step();
        return loss.detach();
      },
      5);
  EXPECT_THAT(model.stats(), Counted(1, 4, 0));
}

TEST(ApiTraining, GradientsAccumulateOrAreZeroedInPlace) {
  Twins twins(kAdam);
  const auto source = [](Trainer& trainer, const at::Tensor& x, bool steps) {
    trainer.model->forward(x).square().mean().backward();
    if (!steps) return;
    step(*trainer.optimizer);
    trainer.optimizer->zero_grad(/*set_to_none=*/false);
  };
  const auto f = compile([&](const at::Tensor& x, bool steps) { source(twins.own, x, steps); }, kStrictly);
  for (int call = 1; call <= 9; ++call) {
    const at::Tensor x = batch();
    source(twins.eager, x, call % 3 == 0);
    f(x, call % 3 == 0);
    twins.expect_alike();
  }
  EXPECT_THAT(f.stats(), Counted(4, 5, 0));
}

TEST(ApiTraining, ACompiledModuleIsWatchedByTheFunctionThatCallsIt) {
  Twins twins(kSgd, /*normalises=*/true);
  const auto model = compile(twins.own.model);
  const auto f = compile([&](const at::Tensor& x) { return model(x).sum(); }, kStrictly);
  for (const bool trains : {true, true, false, false, true}) {
    twins.change_both([&](Trainer& trainer) { trainer.model->train(trains); });
    const at::Tensor x = batch();
    EXPECT_THAT(f(x), IsTwinOf(twins.eager.model->forward(x).sum()));
  }
  EXPECT_THAT(f.stats(), Counted(2, 3, 0));
}

TEST(ApiTraining, AnActivationThatIsKeptStaysFresh) {
  const at::Tensor weight = at::ones({3}, at::kDouble).requires_grad_();
  at::Tensor kept = batch();
  const std::vector<std::function<at::Tensor(const at::Tensor&, const at::Tensor&)>> ways_to_keep{
      [&](const at::Tensor& hidden, const at::Tensor& loss) { return kept.set_data(hidden), loss; },
      [&](const at::Tensor& hidden, const at::Tensor& loss) { return kept = hidden, loss; },
      [&](const at::Tensor& hidden, const at::Tensor& loss) { return kept = hidden.detach(), loss; },
      [&](const at::Tensor& hidden, const at::Tensor& loss) { return kept = hidden.data(), loss; },
      [&](const at::Tensor& hidden, const at::Tensor& loss) { return kept = hidden.data(), loss.backward(), loss; },
      [&](const at::Tensor& hidden, const at::Tensor& /*loss*/) { return kept = hidden; }};
  for (const auto& keep : ways_to_keep) {
    Warnings warnings;
    const auto f = compile([&](const at::Tensor& x) {
      const at::Tensor hidden = (x * weight).tanh();
      return keep(hidden, hidden.square().sum());
    });
    for (int call = 0; call < 4; ++call) {
      const at::Tensor x = batch();
      f(x);
      EXPECT_THAT(kept, IsTwinOf(x.tanh()));
    }
    EXPECT_THAT(warnings.messages, testing::ElementsAre(HasSubstr("stores a traced tensor")));
  }
}

TEST(ApiTraining, OptimisersMayMakeTheirStateInTurns) {
  Twins first(kAdam);
  Twins second(kAdam);
  const auto step =
      compile([&](const at::Tensor& x, bool is_first) { return (is_first ? first : second).own.step(x); }, kStrictly);
  for (int round = 0; round < 3; ++round) {
    first.train([&](const at::Tensor& x) { return step(x, true); }, 1);
    second.train([&](const at::Tensor& x) { return step(x, false); }, 1);
  }
  EXPECT_THAT(step.stats(), Counted(4, 2, 0));
}

/// Scales the gradient by a variable.
struct Damp : torch::autograd::Function<Damp> {
  static inline double factor = 1;

  static at::Tensor forward(torch::autograd::AutogradContext* /*context*/, const at::Tensor& x) { return x.clone(); }
  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* /*context*/,
                                                 const torch::autograd::variable_list& gradients) {
    return {gradients[0] * at::Scalar(read(factor))};
  }
};

TEST(ApiTraining, StateThatABackwardPassReadsStaysFresh) {
  Warnings warnings;
  const auto within =
      compile([](const at::Tensor& x) { return torch::autograd::grad({Damp::apply(x).sum()}, {x})[0]; });
  const auto without = compile([](const at::Tensor& x) { return Damp::apply(x); });
  const at::Tensor x = at::ones({}).requires_grad_();
  for (const double factor : {2, 3, 4}) {
    const at::Tensor result = without(x);
    Damp::factor = factor;
    EXPECT_EQ(torch::autograd::grad({result}, {x})[0].item<double>(), factor);
    EXPECT_EQ(within(x).item<double>(), factor);
  }
  EXPECT_THAT(within.stats(), Counted(1, 2, 0));
  EXPECT_THAT(warnings.messages, testing::ElementsAre(HasSubstr("C++ state cannot be followed")));
}

TEST(ApiTraining, ASparseGradientTakesTheStockStep) {
  const at::Tensor table = at::zeros({3, 2}).requires_grad_();
  optim::SGD optimizer({table}, 1.0);
  Warnings warnings;
  const auto f = compile([&](const at::Tensor& rows) {
    optimizer.zero_grad();
    at::embedding(table, rows, -1, false, /*sparse=*/true).sum().backward();
    step(optimizer);
  });
  for (int call = 0; call < 3; ++call) f(at::tensor({1L}));
  EXPECT_THAT(table.select(1, 0), IsCloseTo(at::tensor({0.F, -3.F, 0.F})));
  EXPECT_THAT(warnings.messages, testing::ElementsAre(HasSubstr("sparse")));
}

TEST(ApiTraining, ClipsAsLibtorchDoes) {
  for (const double order : {2.0, std::numeric_limits<double>::infinity()}) {
    Twins twins(kSgd);
    const auto clip = compile(
        [&](const at::Tensor& x, const c10::SymFloat& limit) {
          twins.own.backward(x);
          return clip_grad_norm_(twins.own.model->parameters(), limit, order, /*error_if_nonfinite=*/true);
        },
        kStrictly);
    for (const double limit : {0.1, 0.2, 0.05, 100.0}) {
      const at::Tensor x = batch();
      twins.eager.backward(x);
      const double norm = nn::utils::clip_grad_norm_(twins.eager.model->parameters(), limit, order);
      EXPECT_NEAR(clip(x, limit).item<double>(), norm, 1e-12);
      twins.expect_alike();
    }
    EXPECT_THAT(clip.stats(), Counted(2, 2, 0));
    EXPECT_THAT([&] { clip(batch() * NAN, 1.0); }, ThrowsMessage<c10::Error>(HasSubstr("is non-finite")));
  }
}

TEST_P(ApiOptimizer, ItsStockStepIsRefused) {
  Twins twins(GetParam());
  Warnings warnings;
  const auto step = compile([&](const at::Tensor& x) { return twins.own.stock_step(x); });
  twins.train(step, 4);
  EXPECT_EQ(step.stats().compiled_calls, 0);
  EXPECT_THAT(warnings.messages, testing::ElementsAre(HasSubstr("Call fusee::step(optimizer)")));
}

TEST(ApiTraining, TheClosureOfAStockStepCompiles) {
  Twins twins(maker<optim::LBFGS>(optim::LBFGSOptions().max_iter(5)));
  const at::Tensor x = batch();
  const auto closure = compile(
      [&] {
        at::Tensor loss = twins.own.backward(x);
        const c10::NoGradGuard no_grad;
        return loss.mul_(1);
      },
      kStrictly);
  twins.eager.optimizer->step([&] { return twins.eager.backward(x); });
  twins.own.optimizer->step([&] { return closure(); });
  twins.expect_alike();
  EXPECT_GT(closure.stats().compiled_calls, 0);
}

TEST(ApiTraining, AnOptimiserOfAnotherClassTakesItsOwnStep) {
  struct Cautious : optim::SGD {
    using SGD::SGD;
  };
  Twins twins(maker<Cautious>(optim::SGDOptions(0.1)));
  Warnings warnings;
  const auto step = twins.compile_step({});
  twins.train(step, 4);
  EXPECT_EQ(step.stats().compiled_calls, 0);
  EXPECT_THAT(warnings.messages, testing::ElementsAre(HasSubstr("fusee::step does not know")));
}

TEST(ApiTraining, ASchedulerInTheFunctionIsRefusedUnlessItIsAnEffect) {
  Twins twins(kSgd);
  optim::StepLR eager_schedule(*twins.eager.optimizer, 1, 0.7);
  optim::StepLR own_schedule(*twins.own.optimizer, 1, 0.7);
  const auto step = compile(
      [&](const at::Tensor& x, bool as_effect) {
        at::Tensor loss = twins.own.step(x);
        as_effect ? after_call([&] { own_schedule.step(); }) : own_schedule.step();
        return loss;
      },
      kStrictly);
  for (int call = 0; call < 5; ++call) {
    twins.train([&](const at::Tensor& x) { return step(x, true); }, 1);
    eager_schedule.step();
  }
  EXPECT_THAT(step.stats(), Counted(2, 3, 0));
  EXPECT_THAT([&] { step(batch(), false); }, ThrowsMessage<Error>(HasSubstr("as a scheduler does")));
}

}  // namespace
}  // namespace fusee::api_test
