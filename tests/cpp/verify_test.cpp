#include "api/verify.h"

#include <ATen/ATen.h>
#include <fusee/error.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "driver/compile.h"
#include "graph/parser.h"

namespace fusee::api {
namespace {

graph::Graph graph_ending_in(const std::string& op) {
  return graph::parse(c10::str("%x: f32[9] = input\n", "%y: f32[9] = call aten::exp(%x)  # aten::exp \"step.py:1\"\n",
                               "%z: f32[9] = call ", op, "(%y)  # ", op, " \"step.py:2\"\n", "return %z"));
}

TEST(Verify, NamesTheResultWhereNoOperatorIsAtFaultAlone) {
  const std::vector<at::Tensor> inputs{at::linspace(0, 1, 9)};
  const std::unique_ptr<runtime::Program> program = driver::compile(graph_ending_in("aten::sin"), {});
  const auto run_as = [&](const std::string& op) {
    runtime::Tensors outputs;
    return run_verified("step()", graph_ending_in(op), *program, inputs, {}, outputs);
  };
  EXPECT_EQ(run_as("aten::sin"), runtime::Outcome::Done);
  EXPECT_THAT([&] { run_as("aten::cos"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr(
                  "step() first differs from ATen in aten::cos at step.py:2, though only when operators are fused")));
}

}  // namespace
}  // namespace fusee::api
