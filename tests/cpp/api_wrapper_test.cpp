// Wrapper tensors that are defined in C++, in eager and compiled.
#include <fusee/fusee.h>
#include <fusee/optim.h>
#include <fusee/wrapper.h>
#include <torch/library.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>

#include "api_helpers.h"

namespace fusee::api_test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

int handled = 0;

/// Passes its label on to every result.
struct Labelled {
  at::Tensor values;
  std::string label;

  auto fields() { return std::tie(values, label); }

  static Results dispatch(const Operation& operation) {
    ++handled;
    std::string label;
    const auto open = [&](const Labelled& operand) {
      label = std::max(label, operand.label);
      return operand.values;
    };
    return operation.run<Labelled>(open, [&](const at::Tensor& result) { return wrap(Labelled{result, label}); });
  }
};

/// Stands for a product, and gives plain results.
struct Scaled {
  at::Tensor codes;
  std::optional<at::Tensor> scales;
  double factor = 1;

  auto fields() { return std::tie(codes, scales, factor); }
  at::Tensor decode() const { return (scales ? codes * *scales : codes) * factor; }
  static Results dispatch(const Operation& operation) { return operation.run<Scaled>(&Scaled::decode); }
};

/// Its own sizes are those of an outer product.
struct Outer {
  at::Tensor left;
  at::Tensor right;

  auto fields() { return std::tie(left, right); }
  static Results dispatch(const Operation& operation) {
    return operation.run<Outer>([](const Outer& x) { return x.left.outer(x.right); });
  }
};

/// ATen resolves the key by a clone.
struct Negated {
  static constexpr c10::DispatchKey kExtraKeys = c10::DispatchKey::Negative;
  at::Tensor values;

  auto fields() { return std::tie(values); }
  static Results dispatch(const Operation& operation) {
    return operation.run<Negated>([](const Negated& x) { return x.values.neg(); });
  }
};

struct Mute {
  at::Tensor values;

  auto fields() { return std::tie(values); }
  static Results dispatch(const Operation& /*operation*/) { return {}; }
};

at::Tensor labelled(const at::Tensor& values, std::string label = "a") {
  return wrap(Labelled{values, std::move(label)});
}
at::Tensor values_of(const at::Tensor& tensor) { return unwrap<Labelled>(tensor).value().values; }
at::Tensor factored(const at::Tensor& left, const at::Tensor& right) {
  return wrap(Outer{left, right}, {.sizes = std::vector{left.size(0), right.size(0)}});
}

MATCHER_P2(IsLabelled, label, want, "") {
  const std::optional<Labelled> found = unwrap<Labelled>(arg);
  return found && found->label == label && arg.sizes() == want.sizes() && at::allclose(found->values, want, 1e-5, 1e-5);
}

class ApiWrapper : public testing::Test {
 protected:
  static at::Tensor seeded_matrix() {
    at::manual_seed(0);
    return at::randn({3, 4});
  }

  const at::Tensor x_ = seeded_matrix();
};

TEST_F(ApiWrapper, LooksLikeItsFirstInnerTensorUnlessToldOtherwise) {
  const at::Tensor codes = at::ones({3, 4}, at::kChar).t();
  const at::Tensor scaled = wrap(Scaled{codes, {}, 0.5}, {.dtype = at::kFloat});
  EXPECT_EQ(scaled.scalar_type(), at::kFloat);
  EXPECT_EQ(scaled.sizes(), codes.sizes());
  EXPECT_EQ(scaled.strides(), codes.strides());
  EXPECT_FALSE(scaled.is_contiguous());
  EXPECT_TRUE(unwrap<Scaled>(scaled)->codes.is_same(codes));
  EXPECT_FALSE(unwrap<Labelled>(scaled) || unwrap<Scaled>(codes) || unwrap<Scaled>(at::Tensor()));
  EXPECT_EQ(scaled.sum().item<float>(), 6);

  const at::Tensor product = factored(x_[0], x_.select(1, 0));
  EXPECT_THAT(product.strides(), testing::ElementsAre(3, 1));
  EXPECT_THAT(product.softmax(1), IsCloseTo(x_[0].outer(x_.select(1, 0)).softmax(1)));
}

TEST_F(ApiWrapper, ItsHandlerAnswersOperatorsListsAndViews) {
  const at::Tensor x = labelled(x_);
  EXPECT_THAT(at::linear(x, x_).relu(), IsLabelled("a", at::linear(x_, x_).relu()));
  EXPECT_THAT(at::cat({x_, labelled(x_, "b"), x}).chunk(3)[1], IsLabelled("b", x_));
  EXPECT_THAT(x_.index({labelled(at::tensor({2L}))}), IsLabelled("a", x_.slice(0, 2)));
  EXPECT_TRUE(x.t()._base().is_same(x));
}

TEST_F(ApiWrapper, WritesReachItsInnerTensorAndReturnTheWrapperItself) {
  const at::Tensor x = labelled(x_.clone());
  EXPECT_TRUE(x.mul_(2).is_same(x));
  x[0].zero_();
  x.detach()[1].zero_();
  x.data()[2].add_(1);
  EXPECT_THAT(x, IsLabelled("a", at::cat({at::zeros({2, 4}), (x_.slice(0, 2) * 2) + 1})));
  EXPECT_EQ(x._version(), 3);

  const at::Tensor detached = x.detach();
  x.t_();
  EXPECT_THAT(x.sizes(), testing::ElementsAre(4, 3));
  EXPECT_THAT(detached.sizes(), testing::ElementsAre(3, 4));
  at::Tensor out = labelled(at::empty({0}), "out");
  EXPECT_THAT(at::neg_out(out, x_), IsLabelled("out", -x_));
}

TEST_F(ApiWrapper, NestsAndMixes) {
  const at::Tensor scaled = wrap(Scaled{x_, {}, 2});
  EXPECT_THAT(labelled(scaled).exp(), IsLabelled("a", (x_ * 2).exp()));
  EXPECT_THAT(scaled + labelled(x_), IsLabelled("a", x_ * 3));
  const at::Tensor twice = labelled(labelled(x_, "inner"), "outer").detach().matmul(x_.t());
  EXPECT_THAT(values_of(twice), IsLabelled("inner", x_.matmul(x_.t())));
}

TEST_F(ApiWrapper, WorksInInferenceMode) {
  const at::Tensor x = labelled(x_);
  const c10::InferenceMode inference;
  EXPECT_THAT(at::linear(x, x.detach()), IsLabelled("a", at::linear(x_, x_)));
  EXPECT_FALSE(x.t().is_inference());
  EXPECT_TRUE(x.neg().t().is_inference());
}

TEST_F(ApiWrapper, HasGradientsAlsoThroughAWrittenView) {
  const auto gradient = [](const at::Tensor& x) {
    const at::Tensor y = x.requires_grad_().sin();
    y[1].mul_(3);
    y.tanh().sum().backward();
    return x.grad();
  };
  EXPECT_THAT(gradient(labelled(x_.clone())), IsLabelled("a", gradient(x_.clone())));
}

TEST_F(ApiWrapper, IsAParameterOfAModule) {
  torch::nn::Linear plain(4, 2);
  torch::nn::Module module;
  const at::Tensor weight = module.register_parameter("weight", labelled(plain->weight.detach().clone()));
  module.to(at::kDouble);
  plain->to(at::kDouble);
  for (int pass = 0; pass < 2; ++pass) {
    at::linear(x_.to(at::kDouble), weight, plain->bias.detach()).square().sum().backward();
    plain(x_.to(at::kDouble)).square().sum().backward();
  }
  EXPECT_EQ(weight.scalar_type(), at::kDouble);
  EXPECT_THAT(weight.grad(), IsLabelled("a", plain->weight.grad()));
}

TEST_F(ApiWrapper, HasItsExtraKeys) {
  const at::Tensor x = wrap(Negated{x_});
  EXPECT_TRUE(x.is_neg() && x.detach().is_neg());
  EXPECT_THAT(x + 1, IsCloseTo(1 - x_));
}

TEST_F(ApiWrapper, ReachesAnOperatorThatWasDefinedAfterOthersWereRouted) {
  labelled(x_);
  torch::Library library(torch::Library::DEF, "wrapper_test", std::nullopt, __FILE__, __LINE__);
  library.def("triple(Tensor x) -> Tensor", torch::dispatch(c10::kCPU, [](const at::Tensor& x) { return x * 3; }));
  torch::jit::Stack stack{labelled(x_)};
  c10::Dispatcher::singleton().findSchemaOrThrow("wrapper_test::triple", "").callBoxed(stack);
  EXPECT_THAT(stack[0].toTensor(), IsLabelled("a", x_ * 3));
}

TEST_F(ApiWrapper, MistakesAreErrors) {
  const auto says = [](const char* text) { return ThrowsMessage<Error>(HasSubstr(text)); };
  EXPECT_THAT([&] { wrap(Scaled{x_, {}, 2}).add_(1); }, says("runs it on a temporary"));
  EXPECT_THAT([&] { wrap(Mute{x_}).neg(); }, says("gave 0 results for aten::neg"));
  EXPECT_THAT([&] { wrap(Mute{}); }, says("must hold a defined tensor"));
  EXPECT_THAT([&] { wrap(Mute{x_}, {.strides = {1}}); }, says("strides need as many sizes"));
  EXPECT_THAT([&] { labelled(x_).set_data(x_); }, says("only to another wrapper"));
  EXPECT_THROW(labelled(x_).data_ptr(), c10::Error);
}

TEST_F(ApiWrapper, CompilesWithoutItsHandlerAndGuardsItsContext) {
  const auto f = compile([](const at::Tensor& x) { return (x + 1).tanh(); }, kStrictly);
  f(labelled(x_));
  handled = 0;
  const at::Tensor result = f(labelled(x_ * 2));
  EXPECT_EQ(handled, 0);
  EXPECT_THAT(result, IsLabelled("a", ((x_ * 2) + 1).tanh()));
  EXPECT_EQ(f.stats().kernels, 1);

  for (int call = 0; call < 2; ++call) {
    EXPECT_THAT(f(labelled(x_, "b")), IsLabelled("b", (x_ + 1).tanh()));
    EXPECT_THAT(f(x_), IsCloseTo((x_ + 1).tanh()));
    EXPECT_THAT(f(wrap(Scaled{x_, {}, 2})), IsCloseTo(((x_ * 2) + 1).tanh()));
    EXPECT_THAT(f(wrap(Scaled{x_, x_[0], 2})), IsCloseTo(((x_ * x_[0] * 2) + 1).tanh()));
    EXPECT_THAT(f(wrap(Negated{x_})), IsCloseTo((1 - x_).tanh()));
    EXPECT_THAT(f(factored(x_[0], x_[call])), IsCloseTo((x_[0].outer(x_[call]) + 1).tanh()));
    EXPECT_THAT(values_of(f(labelled(labelled(x_, "b")))), IsLabelled("b", (x_ + 1).tanh()));
  }
  EXPECT_THAT(f.stats(), Counted(8, 8, 0));
}

TEST_F(ApiWrapper, CompilesWithSizesThatChange) {
  const auto f = compile([](const at::Tensor& x) { return x.softmax(0) * at::Scalar(x.sym_size(0)); }, kStrictly);
  for (const int64_t rows : {2, 3, 4, 5}) {
    const at::Tensor x = at::randn({rows, 4});
    EXPECT_THAT(f(labelled(x)), IsLabelled("a", x.softmax(0) * rows));
  }
  EXPECT_THAT(f.stats(), Counted(2, 2, 0));
}

TEST_F(ApiWrapper, CompilesWhereItIsClosedOverOrWritten) {
  at::Tensor weight = wrap(Scaled{at::ones({2, 4}, at::kChar), at::rand({2, 1})}, {.dtype = at::kFloat});
  const auto source = [&](const at::Tensor& total) { return total.add_(at::linear(x_, weight)); };
  const auto f = compile(source, kStrictly);
  const at::Tensor total = labelled(at::zeros({3, 2}));
  const at::Tensor expected = at::zeros({3, 2});
  for (int call = 0; call < 5; ++call) {
    EXPECT_TRUE(f(total).is_same(total));
    EXPECT_THAT(total, IsLabelled("a", source(expected)));
    EXPECT_EQ(total._version(), call + 1);
    unwrap<Scaled>(weight)->codes.add_(1);
    if (call == 2)
      weight = wrap(Scaled{unwrap<Scaled>(weight)->codes, unwrap<Scaled>(weight)->scales, 2}, {at::kFloat});
  }
  EXPECT_THAT(f.stats(), Counted(2, 3, 0));
}

TEST_F(ApiWrapper, CompilesWithGradients) {
  const auto source = [](const at::Tensor& x) { return x.sin().square(); };
  const auto f = compile(source, kStrictly);
  for (int call = 1; call <= 3; ++call) {
    const at::Tensor plain = (x_ * call).requires_grad_();
    const at::Tensor x = labelled(x_ * call).requires_grad_();
    source(plain).sum().backward();
    f(x).sum().backward();
    EXPECT_THAT(x.grad(), IsLabelled("a", plain.grad()));
  }
  EXPECT_THAT(f.stats(), Counted(1, 2, 0));
}

TEST_F(ApiWrapper, IsTrainedByACompiledStep) {
  const at::Tensor plain = x_.clone().requires_grad_();
  const at::Tensor weight = labelled(x_.clone()).requires_grad_();
  torch::optim::Adam plain_optimizer({plain}, 0.1);
  torch::optim::Adam optimizer({weight}, 0.1);
  const auto source = [](torch::optim::Adam& adam, const at::Tensor& parameter, const at::Tensor& x) {
    watch(parameter);
    adam.zero_grad();
    at::linear(x, parameter).square().mean().backward();
    step(adam);
  };
  const auto f = compile([&](const at::Tensor& x) { source(optimizer, weight, x); }, kStrictly);
  for (int call = 0; call < 4; ++call) {
    const at::Tensor x = at::randn({5, 4});
    source(plain_optimizer, plain, x);
    f(x);
    EXPECT_THAT(weight, IsLabelled("a", plain));
    EXPECT_THAT(weight.grad(), IsLabelled("a", plain.grad()));
  }
  EXPECT_THAT(f.stats(), Counted(2, 2, 0));
}

}  // namespace
}  // namespace fusee::api_test
