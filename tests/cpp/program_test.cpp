#include "runtime/program.h"

#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <gtest/gtest.h>

#include <vector>

#include "driver/compile.h"
#include "graph/parser.h"
#include "runtime/arena.h"

namespace fusee::runtime {
namespace {

class ProgramRun : public testing::Test {
 protected:
  std::unique_ptr<Program> program = driver::compile(graph::parse(R"(
    %x: f32[10000] = input
    %y: f32[10000] = add(%x, %x)
    return %y)"),
                                                     {});
  std::vector<at::Tensor> inputs{at::ones({10000})};
  Arena arena;
};

TEST_F(ProgramRun, TakesASpareOnlyOfTheRightSize) {
  for (const int64_t rows : {100, 101}) {
    const at::Tensor spare = at::zeros({rows, 100});
    Tensors outputs{spare};
    ASSERT_EQ(program->run(inputs, {}, outputs, arena), Outcome::Done);
    ASSERT_EQ(outputs.size(), 1);
    EXPECT_TRUE(outputs[0].equal(inputs[0].mul(2)));
    EXPECT_EQ(outputs[0].is_alias_of(spare), rows == 100);
    EXPECT_EQ(spare.dim(), 2);
  }
}

TEST_F(ProgramRun, LetsGoOfExpendableInputs) {
  Tensors outputs;
  ASSERT_EQ(program->run(inputs, {}, outputs, arena, inputs), Outcome::Done);
  EXPECT_FALSE(inputs[0].defined());
  EXPECT_TRUE(outputs[0].equal(at::ones({10000}).mul(2)));
}

}  // namespace
}  // namespace fusee::runtime
