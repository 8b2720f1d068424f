#include "passes/lower.h"

#include <gtest/gtest.h>

#include <string>

#include "graph/parser.h"
#include "graph/printer.h"
#include "graph/verifier.h"
#include "ops/table.h"
#include "passes/simplify.h"

namespace fusee::passes {
namespace {

graph::Graph lowered(const std::string& text) {
  graph::Graph graph = lower(graph::parse(text));
  graph::verify(graph);
  return graph;
}

void expect_lowered(const std::string& before, const std::string& after) {
  EXPECT_EQ(graph::print(simplify(lowered(before))), graph::print(graph::parse(after)));
}

void expect_left_to_aten(const std::string& text) {
  EXPECT_EQ(graph::print(lowered(text)), graph::print(graph::parse(text)));
}

TEST(Lower, EveryRowNamesAnOperatorThatWritesNothing) {
  for (const auto& [name, formula] : ops::Table::instance().rows()) {
    if (name.getNamespace() != "aten") continue;  // Python registers the others.
    const std::optional<c10::OperatorHandle> op = c10::Dispatcher::singleton().findSchema(name);
    EXPECT_TRUE(op && !op->schema().is_mutable()) << name;
  }
}

TEST(Lower, KeepsTheSourceAndTheDeclaredStrides) {
  expect_lowered(R"(
    %x: f32[2, 3] = input
    %y: f32[2, 3]{1, 2} = call aten::mul.Tensor(%x, wrapped(2))  # aten::mul.Tensor "a.py:7"
    return %y)",
                 R"(
    %x: f32[2, 3] = input
    %two: f32[] = constant(value=2.0)  # aten::mul.Tensor "a.py:7"
    %y: f32[2, 3]{1, 2} = mul(%x, %two)  # aten::mul.Tensor "a.py:7"
    return %y)");
}

TEST(Lower, ComputesInThePromotedDtypeAndNotInTheDestinations) {
  expect_lowered(R"(
    %x: u8[3] = input
    %n: i64[] = input
    %y: f64[3] = call aten::add.Tensor(%x, %n, 1)
    return %y)",
                 R"(
    %x: u8[3] = input
    %n: i64[] = input
    %narrow: u8[] = cast(%n)
    %sum: u8[3] = add(%x, %narrow)
    %y: f64[3] = cast(%sum)
    return %y)");
}

TEST(Lower, IntermediatesFollowTheLayoutOfTheMainOperand) {
  expect_lowered(R"(
    %bias: bf16[3] = input
    %x: bf16[2, 3]{1, 2} = input
    %y: bf16[2, 3]{1, 2} = call aten::maximum(%bias, %x)
    return %y)",
                 R"(
    %bias: bf16[3] = input
    %x: bf16[2, 3]{1, 2} = input
    %a: f32[3] = cast(%bias)
    %b: f32[2, 3]{1, 2} = cast(%x)
    %wide: f32[2, 3]{1, 2} = max(%a, %b)
    %y: bf16[2, 3]{1, 2} = cast(%wide)
    return %y)");
}

TEST(Lower, AnAnswerBecomesAGuardOnItsBits) {
  expect_lowered(R"(
    %x: f64[] = input
    call aten::_local_scalar_dense(%x) answers(-0.0))",
                 R"(
    %x: f64[] = input
    %bits: i64[] = bitcast(%x)
    %traced: i64[] = constant(value=-9223372036854775808)
    %same: bool[] = eq(%bits, %traced)
    guard(%same))");
}

TEST(Lower, ADeclinedFormulaLeavesNothingBehind) {
  // The first index has been checked by the time the mask is met.
  expect_left_to_aten(R"(
    %x: f32[4, 2] = input
    %i: i64[2] = input
    %mask: bool[2] = input
    %y: f32[2] = call aten::index.Tensor(%x, optional[%i, %mask])
    return %y)");
}

TEST(Lower, LeavesOtherSizesDtypesAndDevicesToATen) {
  expect_left_to_aten("%x: f32[4] = input\n%y: f32[2, 2] = call aten::neg(%x)\nreturn %y");
  expect_left_to_aten("%x: ComplexFloat[4] = input\n%y: f32[4] = call aten::abs(%x)\nreturn %y");
  expect_left_to_aten("%x: f32[4]@meta = input\n%y: f32[4]@meta = call aten::neg(%x)\nreturn %y");
}

}  // namespace
}  // namespace fusee::passes
