// Code for AArch64 is generated and read on any host. These tests do not run it.
#include <ATen/ATen.h>
#include <fusee/fusee.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "codegen/jit.h"
#include "driver/compile.h"
#include "graph/parser.h"
#include "sym/scope.h"

extern "C" {
// NOLINTBEGIN(readability-identifier-naming): LLVM's own header would declare those of every back end.
void LLVMInitializeAArch64TargetInfo();
void LLVMInitializeAArch64Target();
void LLVMInitializeAArch64TargetMC();
void LLVMInitializeAArch64AsmPrinter();
// NOLINTEND(readability-identifier-naming)
}

namespace fusee {
namespace {

using at::Tensor;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

codegen::Jit jit_for(const std::string& cpu) {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  return codegen::Jit(cpu);
}

/// Nothing may be left to ATen, and no kernel may call a routine of the compiler's runtime, which is not linked.
std::string assembly_of(const graph::Graph& graph, std::span<const int64_t> free = {}) {
  const codegen::Jit jit = jit_for("neoverse-n1");
  const schedule::Schedule schedule = driver::lower_and_schedule(graph, free, jit.target());
  std::vector<const loops::Nest*> nests;
  nests.reserve(schedule.steps.size());
  for (const schedule::Step& step : schedule.steps) nests.push_back(&std::get<schedule::KernelStep>(step).nest);
  std::string text = jit.assembly(nests);
  EXPECT_THAT(text, Not(HasSubstr("\tbl\t")));
  return text;
}

template <typename Source, typename... Args>
std::string neon_for(Source source, const Args&... args) {
  return assembly_of(graph::parse(trace(source, args...).str()));
}

auto uses(const std::string& instruction, const std::string& lanes) {
  return ContainsRegex("\t" + instruction + "\tv[0-9]+\\." + lanes);
}

int count_of(const std::string& word, const std::string& text) {
  int count = 0;
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

TEST(AArch64, HasThirtyTwoShortVectors) {
  for (const char* cpu : {"neoverse-n1", "neoverse-v2", "apple-m1"}) {
    const codegen::Jit jit = jit_for(cpu);
    EXPECT_EQ(jit.target().vector_bytes, 16);
    EXPECT_EQ(jit.target().vector_registers, 32);
  }
}

#ifndef __aarch64__
TEST(AArch64, IsNotRunOnAnotherArchitecture) {
  EXPECT_THAT([] { jit_for("neoverse-n1").compile({}); },
              testing::ThrowsMessage<Error>(HasSubstr("this machine cannot run code for neoverse-n1")));
}
#endif

TEST(AArch64, MathIsInlineVectorCode) {
  const auto math = [](const Tensor& x) { return at::gelu(x) + x.tanh() * x.exp().log1p() / x.abs().sqrt(); };
  EXPECT_THAT(neon_for(math, at::randn({1001})), AllOf(uses("fmla", "4s"), uses("fdiv", "4s"), uses("fsqrt", "4s")));
  EXPECT_THAT(neon_for(math, at::randn({1001}, at::kDouble)), uses("fmla", "2d"));
}

TEST(AArch64, Reductions) {
  const auto rows = [](const Tensor& x) { return at::layer_norm(x.softmax(1), {301}); };
  EXPECT_THAT(neon_for(rows, at::randn({20, 301})), AllOf(uses("fcmgt", "4s"), uses("fadd", "2d")));
  const auto columns = [](const Tensor& x) { return x.sum(0); };
  EXPECT_THAT(neon_for(columns, at::ones({50, 64}, at::kLong)), uses("add", "2d"));
}

TEST(AArch64, GathersAndTransposes) {
  const auto gather = [](const Tensor& x, const Tensor& at) { return x.gather(1, at).t().contiguous() * 3; };
  EXPECT_THAT(neon_for(gather, at::randn({64, 50}), at::randint(50, {64, 37})), uses("fmul", "4s"));
}

TEST(AArch64, HalfTypesConvertInVectors) {
  const auto square = [](const Tensor& x) { return x * x + x; };
  EXPECT_THAT(neon_for(square, at::randn({1001}).to(at::kHalf)), uses("fcvtn", "4h"));
  EXPECT_THAT(neon_for(square, at::randn({1001}).to(at::kBFloat16)), uses("fmul", "4s"));
}

TEST(AArch64, ProductsFillTheRegisters) {
  const auto linear = [](const Tensor& x, const Tensor& weight) { return at::linear(x, weight).relu(); };
  for (const int64_t rows : {4, 120})
    EXPECT_GE(count_of("\tfmla\tv", neon_for(linear, at::randn({rows, 256}), at::randn({128, 256}))), 16);
}

TEST(AArch64, ConvolutionsAndAttention) {
  const auto convolve = [](const Tensor& x, const Tensor& weight) { return at::conv2d(x, weight, {}, 1, 1); };
  EXPECT_THAT(neon_for(convolve, at::randn({1, 16, 9, 9}), at::randn({32, 16, 3, 3})), uses("fmla", "4s"));
  const auto attend = [](const Tensor& x) { return at::scaled_dot_product_attention(x, x, x, {}, 0, true); };
  EXPECT_THAT(neon_for(attend, at::randn({1, 2, 70, 32})), uses("fmla", "4s"));
}

TEST(AArch64, SymbolicSizes) {
  graph::Graph graph = graph::parse(R"(
    %x: f32[p0{2..9999}, 64] = input
    %w: f32[64, 48] = input
    %y: f32[p0{2..9999}, 48] = call aten::mm(%x, %w)
    %z: f32[p0{2..9999}, 48] = call aten::_softmax(%y, 0, false)
    return %z)");
  graph.scope = std::make_shared<sym::Scope>();
  graph.scope->add_input(37, sym::Bounds{2, 9999});
  EXPECT_THAT(assembly_of(graph, std::array<int64_t, 1>{37}), uses("fmla", "4s"));
}

}  // namespace
}  // namespace fusee
