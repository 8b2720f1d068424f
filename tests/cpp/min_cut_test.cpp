#include "autograd/min_cut.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "autograd/min_cut_flow.h"
#include "graph/parser.h"

namespace fusee::autograd {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

/// The forward pass is all before the line of `%g`, the gradient. Values are numbered in the order of their lines.
std::vector<graph::ValueId> saved_by(const std::string& text) {
  const graph::Graph joint = graph::parse(text);
  const int inputs = static_cast<int>(joint.inputs().size()) - 1;
  return choose_saved(joint, joint.inputs().back() - inputs, inputs);
}

TEST(MinCut, RecomputesPointwiseCallsFromAnInputThatEagerSaves) {
  EXPECT_THAT(saved_by(R"(
    %0: f32[64] = input
    %1: f32[64] = call aten::cos(%0)
    %2: f32[64] = call aten::cos(%1)
    %g: f32[64] = input
    %a: f32[64] = call aten::mul.Tensor(%g, %1)
    %b: f32[64] = call aten::mul.Tensor(%a, %0)
    return %2)"),
              ElementsAre(0));
}

TEST(MinCut, RecomputesNothingForNoSaving) {
  EXPECT_THAT(saved_by(R"(
    %0: f32[64] = input
    %1: f32[64] = call aten::neg(%0)
    %2: f32[64] = call aten::cos(%1)
    %g: f32[64] = input
    %a: f32[64] = call aten::mul.Tensor(%g, %1)
    return %2)"),
              ElementsAre(1));
}

TEST(MinCut, SavesTheOperandsOfABroadcast) {
  EXPECT_THAT(saved_by(R"(
    %0: f32[64, 1] = input
    %1: f32[64] = input
    %2: f32[64, 64] = call aten::sub.Tensor(%0, %1, 1)
    %3: f32[64, 64] = call aten::cos(%2)
    %g: f32[64, 64] = input
    %a: f32[64, 64] = call aten::mul.Tensor(%g, %2)
    return %3)"),
              ElementsAre(0, 1));
}

TEST(MinCut, SavesTheBaseOfAViewAndWhatAProductReads) {
  EXPECT_THAT(saved_by(R"(
    %0: f32[8, 8] = input
    %1: f32[8, 8] = call aten::mm(%0, %0)
    %2: f32[8, 8] = call aten::relu(%1)
    %3: f32[8, 8]{1, 8} = view(%2)
    %4: f32[8, 8] = call aten::cos(%3)
    %g: f32[8, 8] = input
    %t: f32[8, 8]{1, 8} = view(%2)
    %a: f32[8, 8] = call aten::mm(%t, %g)
    %b: f32[8, 8] = call aten::mul.Tensor(%a, %1)
    return %4)"),
              ElementsAre(1, 2));
}

TEST(MinCut, NeverDrawsAgain) {
  EXPECT_THAT(saved_by(R"(
    %0: f32[64] = input
    %1: f32[64] = call aten::rand([64], None, None, None, None)
    %2: f32[64] = call aten::mul.Tensor(%0, %1)
    %g: f32[64] = input
    %a: f32[64] = call aten::mul.Tensor(%g, %1)
    return %2)"),
              ElementsAre(1));
}

TEST(MinCut, MakesFactoriesAgain) {
  EXPECT_THAT(saved_by(R"(
    %0: f32[64] = input
    %1: f32[64] = call aten::ones([64], None, None, None, None)
    %2: f32[64] = call aten::mul.Tensor(%0, %1)
    %g: f32[64] = input
    %a: f32[64] = call aten::mul.Tensor(%g, %1)
    return %2)"),
              IsEmpty());
}

TEST(MinCut, SavesCheckpointsAlongAVeryLongChain) {
  constexpr int kLength = 15'000;
  std::string text = "%v0: f32[64] = input\n";
  for (int i = 1; i <= kLength; ++i) text += c10::str("%v", i, ": f32[64] = call aten::sin(%v", i - 1, ")\n");
  text += "%g: f32[64] = input\n";
  for (int i = 0; i < kLength; i += 100)
    text += c10::str("%b", i, ": f32[64] = call aten::mul.Tensor(%g, %v", i, ")\n");
  EXPECT_EQ(saved_by(text + c10::str("return %v", kLength)).size(), kLength / 100);
}

TEST(FlowNetwork, FindsTheCheapestOfAllCuts) {
  constexpr int kVertices = 8;
  std::mt19937 random(0);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<std::array<int, 3>> edges(20);
    FlowNetwork network(kVertices);
    for (auto& [from, to, capacity] : edges) {
      from = random() % kVertices, to = random() % kVertices, capacity = random() % 9;
      network.add_edge(from, to, capacity);
    }
    const auto price = [&](unsigned sink_side) {
      int sum = 0;
      for (const auto& [from, to, capacity] : edges) sum += (~sink_side >> from & sink_side >> to & 1) * capacity;
      return sum;
    };
    const std::vector<bool> side = std::move(network).sink_side();
    unsigned found = 0;
    for (int vertex = 0; vertex < kVertices; ++vertex) found |= static_cast<unsigned>(side[vertex]) << vertex;
    ASSERT_EQ(found % 4, 1U << FlowNetwork::kSink);
    for (unsigned other = found % 4; other < 1U << kVertices; other += 4) ASSERT_LE(price(found), price(other));
  }
}

}  // namespace
}  // namespace fusee::autograd
