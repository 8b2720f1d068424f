// `freeze` through the C++ API, where closed-over tensors are held by reference.
#include <ATen/ATen.h>
#include <fusee/fusee.h>
#include <gtest/gtest.h>

#include "api_helpers.h"

namespace {

using namespace fusee::api_test;

TEST(Freeze, ClosedOverTensorsAreFoldedUntilTheyChange) {
  at::Tensor weight = at::randn({40, 16});
  const auto source = [&](const at::Tensor& x) { return at::linear(x, weight.softmax(1)); };
  const auto f = fusee::compile(source, {.dynamic = {}, .freeze = true, .strict = true, .verify = true});
  const auto check_twice = [&] {
    for (int call = 0; call < 2; ++call) {
      const at::Tensor x = at::randn({9, 16});
      EXPECT_THAT(f(x), IsCloseTo(source(x)));
    }
  };
  check_twice();
  EXPECT_EQ(f.stats().kernels, 1);
  weight.mul_(2);
  check_twice();
  EXPECT_THAT(f.stats(), Counted(1, 3, 0));
  weight = at::randn({40, 16});
  check_twice();
}

}  // namespace
