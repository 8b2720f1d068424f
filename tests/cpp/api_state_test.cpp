// C++ state that a compiled function reads and changes.
#include <fusee/fusee.h>

#include "api_helpers.h"

namespace fusee::api_test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

template <typename T>
concept Readable = requires(T&& value) { fusee::read(std::forward<T>(value)); };
static_assert(Readable<double&> && Readable<const int64_t&> && !Readable<double> && !Readable<float&>);

TEST(ApiState, NumbersAreReadByEachCallOfOneTrace) {
  double scale = 0.5;
  int64_t shift = 3;
  const auto f = compile(
      [&](const at::Tensor& x, const c10::SymFloat& power) {
        return (x.pow(power) * at::Scalar(read(scale))) + at::Scalar(read(shift));
      },
      kStrictly);
  const at::Tensor x = at::arange(5.0);
  for (int call = 0; call < 4; ++call, scale *= 1.5, ++shift) {
    EXPECT_THAT(f(x, 1.7), IsCloseTo((x.pow(1.7) * scale) + shift));
  }
  EXPECT_THAT(f.stats(), Counted(1, 3, 0));
}

TEST(ApiState, EachValueOfAFlagHasItsOwnTrace) {
  bool negates = false;
  const auto f = compile([&](const at::Tensor& x) { return read(negates) ? -x : x * 2; }, kStrictly);
  const at::Tensor x = at::arange(5.0);
  for (int call = 0; call < 4; ++call, negates = !negates) EXPECT_THAT(f(x), IsCloseTo(negates ? -x : x * 2));
  EXPECT_THAT(f.stats(), Counted(2, 2, 0));
}

TEST(ApiState, WritesAreRepeatedAndSeenByLaterReads) {
  int64_t count = 0;
  double total = 0;
  const auto f = compile(
      [&](const at::Tensor& x) {
        for (int twice = 0; twice < 2; ++twice) write(count, read(count) + 1);
        write(total, read(total) + x.sum().item().toSymFloat());
        return std::pair(x * at::Scalar(read(count)), read(count) * 10);
      },
      kStrictly);
  for (int call = 1; call <= 4; ++call) {
    const auto [product, tens] = f(at::full({2}, 1.0 * call));
    EXPECT_THAT(product, IsCloseTo(at::full({2}, 2.0 * call * call)));
    EXPECT_EQ(tens, 20 * call);
  }
  EXPECT_EQ(count, 8);
  EXPECT_EQ(total, 20);
  EXPECT_THAT(f.stats(), Counted(1, 3, 0));
}

TEST(ApiState, AConditionKeepsCallsFromAVariableThatIsGone) {
  auto scale = std::make_shared<double>(2);
  const auto f = compile(
      [&](const at::Tensor& x) {
        require([traced = std::weak_ptr(scale)] { return !traced.expired(); });
        return x * at::Scalar(read(*scale));
      },
      kStrictly);
  const at::Tensor x = at::arange(5.0);
  for (const double value : {3.0, 4.0}) {
    scale = std::make_shared<double>(value);
    for (int call = 0; call < 2; ++call) EXPECT_THAT(f(x), IsCloseTo(x * value));
  }
  EXPECT_THAT(f.stats(), Counted(2, 2, 0));
}

TEST(ApiState, AnEffectEndsEachCallThatDoesNotThrow) {
  double scale = 1;
  const auto f = compile([&](const at::Tensor& x, const at::Tensor& index) {
    after_call([&] { scale *= 2; });
    return x.index_select(0, index) * at::Scalar(read(scale));
  });
  const at::Tensor x = at::ones({2});
  for (const double expected : {1, 2, 4}) EXPECT_EQ(f(x, at::tensor({1L})).item<double>(), expected);
  EXPECT_THROW(f(x, at::tensor({7L})), c10::Error);
  EXPECT_EQ(scale, 8);
  EXPECT_THAT(f.stats(), Counted(1, 2, 1));
}

TEST(ApiState, AnInnerFunctionAddsToTheTraceOfItsCaller) {
  int64_t count = 0;
  int effects = 0;
  const auto inner = compile([&](const at::Tensor& x) {
    write(count, read(count) + 1);
    after_call([&] { ++effects; });
    return x + 1;
  });
  const auto outer = compile([&](const at::Tensor& x) { return inner(inner(x)); }, kStrictly);
  for (int call = 0; call < 3; ++call) outer(at::ones({2}));
  EXPECT_EQ(count, 6);
  EXPECT_EQ(effects, 6);
  EXPECT_THAT(outer.stats(), Counted(1, 2, 0));
}

TEST(ApiState, OutsideACompiledFunctionAllHappensAtOnce) {
  int64_t count = 1;
  write(count, read(count) + 1);
  after_call([&] { count *= 10; });
  EXPECT_EQ(count, 20);
}

TEST(ApiState, APlainAssignmentToWhatWasReadIsRefused) {
  double scale = 1;
  const auto source = [&](const at::Tensor& x) {
    at::Tensor product = x * at::Scalar(read(scale));
    scale += 1;
    return product;
  };
  Warnings warnings;
  const auto f = compile(source);
  for (const double expected : {1, 2, 3}) EXPECT_EQ(f(at::ones({})).item<double>(), expected);
  EXPECT_THAT(warnings.messages, testing::ElementsAre(HasSubstr("assigns to a variable that it reads")));
  EXPECT_THAT(f.stats(), Counted(1, 0, 2));
}

TEST(ApiState, ALocalIsRefused) {
  const auto f = compile([](const at::Tensor& x, double scale) { return x * at::Scalar(read(scale)); }, kStrictly);
  EXPECT_THAT([&] { f(at::ones({2}), 2.0); }, ThrowsMessage<Error>(HasSubstr("one of its own locals")));
}

}  // namespace
}  // namespace fusee::api_test
