#include "passes/simplify.h"

#include <gtest/gtest.h>

#include <string>

#include "graph/parser.h"
#include "graph/printer.h"
#include "graph/verifier.h"

namespace fusee::passes {
namespace {

void expect_simplified(const std::string& before, const std::string& after) {
  const graph::Graph given = graph::parse(before);
  graph::verify(given);
  const graph::Graph simplified = simplify(given);
  graph::verify(simplified);
  EXPECT_EQ(graph::print(simplified), graph::print(graph::parse(after)));
}

void expect_unchanged(const std::string& text) { expect_simplified(text, text); }

TEST(Simplify, DropsDeadCodeButNotEffects) {
  expect_simplified(R"(
    %x: f32[4] = input
    %c: bool[4] = input
    %dead: f32[4] = exp(%x)
    %deader: f32[4] = neg(%dead)
    %kept: f32[4] = abs(%x)
    %unused: f32[4] = call aten::cumsum(%kept, 0, None)
    require(%c)
    return %x)",
                    R"(
    %x: f32[4] = input
    %c: bool[4] = input
    %kept: f32[4] = abs(%x)
    %unused: f32[4] = call aten::cumsum(%kept, 0, None)
    require(%c)
    return %x)");
}

TEST(Simplify, SharesRepeatedNodesAndChecks) {
  expect_simplified(R"(
    %x: f32[4] = input
    %a: f32[4] = exp(%x)
    %b: f32[4] = exp(%x)
    %c: bool[4] = lt(%a, %x)
    %d: bool[4] = lt(%b, %x)
    require(%c)
    require(%d)
    return %a, %b)",
                    R"(
    %x: f32[4] = input
    %a: f32[4] = exp(%x)
    %c: bool[4] = lt(%a, %x)
    require(%c)
    return %a, %a)");
}

TEST(Simplify, KeepsCallsTypesAndZerosApart) {
  expect_unchanged(R"(
    %x: f32[2, 2] = input
    %a: f32[2, 2] = call aten::bernoulli(%x, None)
    %b: f32[2, 2] = call aten::bernoulli(%x, None)
    %c: f32[2, 2] = exp(%x)
    %d: f32[2, 2]{1, 2} = exp(%x)
    %e: f32[] = constant(value=0.0)
    %f: f32[] = constant(value=-0.0)
    return %a, %b, %c, %d, %e, %f)");
}

TEST(Simplify, DropsCopiesThatNobodyCouldSee) {
  expect_simplified(R"(
    %x: f32[2, 3] = input
    %same: f32[2, 3] = cast(%x)
    %other: f32[2, 3]{1, 2} = cast(%same)
    %y: f32[2, 3] = neg(%other)
    return %same, %y)",
                    R"(
    %x: f32[2, 3] = input
    %y: f32[2, 3] = neg(%x)
    return %x, %y)");
}

TEST(Simplify, KeepsStridesThatAreSeen) {
  for (const std::string use : {"return %copy", "%v: f32[6] = view(%copy)\nreturn %v",
                                "%y: f32[2, 3] = call aten::cumsum(%copy, 0, None)\nreturn %y"}) {
    expect_unchanged("%x: f32[2, 3] = input\n%copy: f32[2, 3]{1, 2} = cast(%x)\n" + use);
  }
}

TEST(Simplify, NeverMakesAViewABase) {
  for (const std::string use : {"%y: f32[2] = view(%copy)", "%y: f32[4] = update(%copy, %v, map=[1])",
                                "%y: f32[4] = scatter(%copy, %v, map=[s0{0..3}])"}) {
    expect_unchanged("%x: f32[8] = input\n%v: f32[4] = view(%x, offset=4)\n%copy: f32[4] = cast(%v)\n" + use +
                     "\nreturn %y");
  }
}

TEST(Simplify, FoldsConstantsInTheirOwnDtype) {
  expect_simplified(R"(
    %a: u8[] = constant(value=200)
    %b: u8[3] = add(%a, %a)
    %c: f32[] = constant(value=16777216.0)
    %one: f32[] = constant(value=1.0)
    %d: f32[] = add(%c, %one)
    %e: bool[] = eq(%c, %d)
    guard(%e)
    %f: bf16[] = constant(value=0.1)
    %g: f64[] = cast(%f)
    return %b, %g)",
                    R"(
    %b: u8[3] = constant(value=144)
    %g: f64[] = constant(value=0.10009765625)
    return %b, %g)");
}

TEST(Simplify, KeepsACheckThatAlwaysFails) {
  expect_simplified(R"(
    %nan: f32[] = constant(value=nan)
    %same: bool[] = le(%nan, %nan)
    require(%same))",
                    R"(
    %same: bool[] = constant(value=false)
    require(%same))");
}

TEST(Simplify, AppliesExactIdentities) {
  expect_simplified(R"(
    %x: f32[4] = input
    %one: f32[] = constant(value=1.0)
    %zero: f32[] = constant(value=0.0)
    %minus_zero: f32[] = neg(%zero)
    %yes: bool[] = lt(%zero, %one)
    %a: f32[4] = mul(%one, %x)
    %b: f32[4] = div(%a, %one)
    %c: f32[4] = sub(%b, %zero)
    %d: f32[4] = add(%c, %minus_zero)
    %e: f32[2, 4] = select(%yes, %d, %one)
    return %e)",
                    R"(
    %x: f32[4] = input
    %e: f32[2, 4] = cast(%x)
    return %e)");
}

TEST(Simplify, LeavesIdentitiesThatFailForZerosOrNaNs) {
  expect_unchanged(R"(
    %x: f32[4] = input
    %zero: f32[] = constant(value=0.0)
    %one: f32[] = constant(value=1.0)
    %a: f32[4] = add(%x, %zero)
    %b: f32[4] = mul(%x, %zero)
    %c: f32[4] = sub(%x, %x)
    %d: f32[4] = sub(%zero, %x)
    %e: f32[4] = div(%one, %x)
    return %a, %b, %c, %d, %e)");
}

TEST(Simplify, JoinsRemaps) {
  expect_simplified(R"(
    %x: f32[2, 3] = input
    %i: i64[5] = input
    %t: f32[3, 2] = remap(%x, map=[s1{0..1}, s0{0..2}])
    %back: f32[2, 3] = remap(%t, map=[s1{0..2}, s0{0..1}])
    %picked: f32[5] = remap(%t, %i, map=[s1{0..2}, 1])
    return %back, %picked)",
                    R"(
    %x: f32[2, 3] = input
    %i: i64[5] = input
    %picked: f32[5] = remap(%x, %i, map=[1, s1{0..2}])
    return %x, %picked)");
}

}  // namespace
}  // namespace fusee::passes
