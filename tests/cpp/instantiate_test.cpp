#include "passes/instantiate.h"

#include <gtest/gtest.h>

#include <memory>
#include <regex>
#include <string>
#include <vector>

#include "graph/parser.h"
#include "graph/printer.h"
#include "graph/verifier.h"
#include "sym/scope.h"

namespace fusee::passes {
namespace {

class Instantiate : public testing::Test {
 protected:
  /// The sizes are p0 and p1, the float p2, and the datum p3.
  Instantiate() {
    scope->add_input(5, sym::Bounds{0, 99});
    scope->add_input(7, sym::Bounds{0, 99});
    scope->add_input(0.5);
    scope->add_datum(2, sym::Bounds{0, 99});
  }

  /// The text leaves out the bounds of sizes, and the result those and the lines that declare the parameters.
  std::string at(int64_t rows, int64_t columns, const std::string& text, int64_t count = 2) const {
    graph::Graph traced = graph::parse(std::regex_replace(text, std::regex("p[013](?! =)"), "$&{0..99}"));
    traced.scope = scope;
    graph::verify(traced);
    const std::vector<int64_t> free{rows, columns, sym::Number(0.5).word().value(), count};
    const graph::Graph fitted = instantiate(traced, free);
    graph::verify(fitted);
    return std::regex_replace("\n" + graph::print(fitted), std::regex(R"(\{\d*\.\.\d*\}|# p.*\n)"), "");
  }

  std::shared_ptr<sym::Scope> scope = std::make_shared<sym::Scope>();
};

constexpr const char* kFlatten = R"(
%x: f32[p0, p1] = input
%y: f32[p0*p1] = call aten::_unsafe_view(%x, ints[p0*p1])
return %y)";

TEST_F(Instantiate, SizesAreAssumedNotToBeZero) {
  EXPECT_EQ(at(2, 9, kFlatten), R"(
%0: f32[p0, p1] = input
%1: f32[p0*p1] = call aten::_unsafe_view(%0, ints[p0*p1])
return %1
# assume p0 >= 1
# assume p1 >= 1
)");
}

TEST_F(Instantiate, SizesOfOneAreConstants) {
  EXPECT_EQ(at(1, 1, kFlatten), R"(
%0: f32[1, 1] = input
%1: f32[1] = call aten::_unsafe_view(%0, [1])
return %1
# assume p0 == 1
# assume p1 == 1
)");
}

TEST_F(Instantiate, AnEmptyTensorHasEagersStridesAndIsLeftToATen) {
  EXPECT_EQ(at(4, 0, kFlatten), R"(
%0: f32[p0, 0] = input
%1: f32[0] = call aten::_unsafe_view(%0, [0]) guessed
return %1
# assume p0 >= 1
# assume p1 == 0
)");
}

TEST_F(Instantiate, ExtremaAreDecided) {
  EXPECT_EQ(at(9, 4, R"(
%x: f32[p0] = input
%y: f32[p0 - min(p0, p1)] = view(%x, offset=min(p0, p1))
return %y)"),
            R"(
%0: f32[p0] = input
%1: f32[p0 - p1] = view(%0, offset=p1)
return %1
# assume p0 >= 1
# assume p0 >= p1 + 1
)");
}

TEST_F(Instantiate, DataKeepTheirBindings) {
  EXPECT_EQ(at(3, 3, R"(
%x: f32[4] = input
%y: i64[p3, 1] = call aten::nonzero(%x) binds(p3 = size(0, 0))
%z: i64[] = number(number=p3 + 1)
%w: f32[4] = call aten::mul.Tensor(%x, wrapped_number(float(p2{..})))
return %y, %z, %w)",
               1),
            R"(
%0: f32[4] = input
%1: i64[1, 1] = call aten::nonzero(%0) binds(p3 = size(0, 0))
%2: i64[] = constant(value=2)
%3: f32[4] = call aten::mul.Tensor(%0, wrapped_number(float(p2)))
return %1, %2, %3
# assume p3 == 1
)");
}

}  // namespace
}  // namespace fusee::passes
