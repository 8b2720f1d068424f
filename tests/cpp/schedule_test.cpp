#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "graph/parser.h"
#include "graph/verifier.h"
#include "loops/fingerprint.h"
#include "schedule/memory_plan.h"
#include "schedule/schedule.h"

namespace fusee::schedule {
namespace {

constexpr loops::Target kWide{.vector_bytes = 64, .vector_registers = 32, .threads = 4};
constexpr loops::Target kNarrow{.vector_bytes = 32, .vector_registers = 16, .threads = 4};

Schedule schedule_of(const std::string& text, const loops::Target& target = kWide) {
  const graph::Graph graph = graph::parse(text);
  verify(graph);
  Schedule schedule = make_schedule(graph, target);
  verify(*schedule.graph);
  return schedule;
}

/// One letter for each step: Kernel, ATen call, Copy, Save or Read.
std::string outline(const Schedule& schedule) {
  std::string letters;
  for (const Step& step : schedule.steps) letters += std::string_view("KACSR")[step.index()];
  return letters;
}

const loops::Nest& nest_of(const Schedule& schedule, size_t step = 0) {
  return std::get<KernelStep>(schedule.steps[step]).nest;
}

const loops::Loop& vector_loop_of(const loops::Nest& nest) {
  return *std::ranges::max_element(nest.loops, {}, &loops::Loop::lanes);
}

constexpr const char* kSum = R"(
  %a: f32[500, 300] = input
  %b: f32[500, 300] = input
  %sum: f32[500, 300] = add(%a, %b)
  return %sum)";

TEST(Schedule, DenseLoopsMergeAndTheLanesFollowTheTarget) {
  for (const loops::Target& target : {kWide, kNarrow}) {
    const Schedule schedule = schedule_of(kSum, target);
    ASSERT_EQ(nest_of(schedule).loops.size(), 1);
    const loops::Loop& loop = nest_of(schedule).loops[0];
    EXPECT_EQ(loop.extent, 150000);
    EXPECT_EQ(loop.lanes, target.vector_bytes / 4);
    EXPECT_TRUE(loop.threaded);
  }
}

TEST(Schedule, SmallWorkWakesNoThread) {
  EXPECT_EQ(nest_of(schedule_of("%a: f32[100] = input\n %b: f32[100] = exp(%a)\n return %b")).tasks(), 1);
}

TEST(Schedule, ARowWiseChainNeedsNoMemoryButOneRowOfStack) {
  const Schedule schedule = schedule_of(R"(
    %x: f32[100, 512] = input
    %e: f32[100, 512] = exp(%x)
    %total: f32[100, 1] = reduce(%e, op=add, dims=[1])
    %y: f32[100, 512] = div(%e, %total)
    return %y)");
  ASSERT_EQ(outline(schedule), "K");
  EXPECT_EQ(plan_memory(schedule).arena_bytes, 0);
  EXPECT_EQ(std::ranges::max(nest_of(schedule).buffers, {}, &loops::Buffer::local_bytes).local_bytes, 512 * 4);
}

TEST(Schedule, TheLanesRunAlongTheLongDimension) {
  const Schedule schedule = schedule_of(R"(
    %points: f32[1000, 3] = input
    %shift: f32[3] = input
    %moved: f32[1000, 3] = add(%points, %shift)
    return %moved)");
  EXPECT_EQ(vector_loop_of(nest_of(schedule)).extent, 1000);
}

TEST(Schedule, AFullReductionIsSplitForTheThreads) {
  const Schedule schedule =
      schedule_of("%x: f32[1000003] = input\n %s: f32[1] = reduce(%x, op=add, dims=[0])\n return %s");
  ASSERT_EQ(outline(schedule), "KK");
  EXPECT_GE(nest_of(schedule).tasks().value(), kWide.threads);
}

constexpr const char* kCacheWrite = R"(
  %cache: f32[1000, 64] = input
  %row: f32[64] = input
  %new: f32[1000, 64] = update(%cache, %row, map=[1], offset=640)
)";

TEST(Schedule, AWriteToASliceCostsTheSlice) {
  const Schedule schedule = schedule_of(std::string(kCacheWrite) + "write %cache = %new");
  ASSERT_EQ(outline(schedule), "K");
  EXPECT_EQ(vector_loop_of(nest_of(schedule)).extent, 64);
}

TEST(Schedule, AWriteBeforeACallThatMayRaiseSavesTheSlice) {
  const Schedule schedule = schedule_of(std::string(kCacheWrite) + R"(
    %sums: f32[1000, 64] = call aten::cumsum(%new, 0, None)
    write %cache = %new
    return %sums)");
  ASSERT_EQ(outline(schedule), "SKA");
  EXPECT_EQ(std::get<SaveStep>(schedule.steps[0]).place.type.numel(), 64);
}

TEST(Schedule, AWholeWriteWaitsForTheLastCallAndSavesNothing) {
  const Schedule schedule = schedule_of(R"(
    %w: f32[1000, 64] = input
    %m: f32[1000, 64] = input
    %new_m: f32[1000, 64] = add(%m, %w)
    %new_w: f32[1000, 64] = sub(%w, %new_m)
    %noise: f32[4] = call aten::rand([4], None, None, None, None)
    write %w = %new_w
    write %m = %new_m
    return %noise)");
  EXPECT_EQ(outline(schedule), "AK");
  EXPECT_EQ(plan_memory(schedule).arena_bytes, 0);
}

TEST(Schedule, KernelsThatDifferOnlyInTheirOffsetsHaveOneFingerprint) {
  const auto row = [](const std::string& offset) {
    return fingerprint(nest_of(schedule_of("%x: f32[4, 64] = input\n %r: f32[64] = view(%x, offset=" + offset +
                                           ")\n %y: f32[64] = tanh(%r)\n return %y")));
  };
  EXPECT_EQ(row("64"), row("192"));
}

TEST(Schedule, KernelsThatDifferInAStrideHaveTwoFingerprints) {
  const auto rows = [](const std::string& stride) {
    return fingerprint(nest_of(schedule_of("%x: f32[4, 256] = input\n %r: f32[4, 64]{" + stride +
                                           ", 1} = view(%x)\n %y: f32[4, 64] = tanh(%r)\n return %y")));
  };
  EXPECT_NE(rows("128"), rows("256"));
}

TEST(Schedule, WhatKernelsCannotHoldIsCopiedByAten) {
  EXPECT_EQ(outline(schedule_of("%x: f32[4]@meta = input\n return %x")), "C");
}

TEST(MemoryPlan, AChainOfProductsTakesTurnsInTheResultAndOneBuffer) {
  std::string text = "%w: f32[64, 64] = input\n%0: f32[32, 64] = input\n";
  for (int i = 0; i < 9; ++i) text += c10::str('%', i + 1, ": f32[32, 64] = matmul(%", i, ", %w)\n");
  const Schedule schedule = schedule_of(text + "return %9");
  const MemoryPlan plan = plan_memory(schedule);
  EXPECT_EQ(plan.arena_bytes, 32 * 64 * 4);
  EXPECT_EQ(plan.buffers.at(schedule.outputs[0]).origin, Allocation::Origin::Fresh);
}

}  // namespace
}  // namespace fusee::schedule
