// Expressions whose strides and extents are parameters.
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>
#include <vector>

#include "sym/algebra.h"
#include "sym/checked.h"
#include "sym/parser.h"
#include "sym/scope.h"

namespace fusee::sym {
namespace {

class SymParameters : public testing::Test {
 protected:
  const Expr batch = Expr::parameter(0, {1, kSizeBounds.hi}, 16);
  const Expr length = Expr::parameter(1, {1, kSizeBounds.hi}, 32);
  const Expr b = Expr::index(0, batch);
  const Expr l = Expr::index(1, length);
  const Expr h = Expr::index(2, 384);
  const Expr row = Expr::index(3, batch* length);
};

TEST_F(SymParameters, AnIndexIsBelowItsExtent) {
  EXPECT_TRUE(is_within(l, length));
  EXPECT_TRUE(is_within(b * length + l, batch * length));
  EXPECT_TRUE(is_within(length - 1 - l, length));
  EXPECT_TRUE(is_within(floor_div(row, length), batch));
  EXPECT_FALSE(is_within(l + 1, length));
  EXPECT_FALSE(is_within(l, batch));
  EXPECT_EQ(min(l, length - 1), l);
}

TEST_F(SymParameters, AddressesSplitIntoTheirCoordinates) {
  const Expr address = (b * length + l) * 384 + h;
  EXPECT_EQ(floor_div(address, 384 * length), b);
  EXPECT_EQ(mod(address, 384 * length), l * 384 + h);
  const Expr cached = Expr::index(1, length + 1);
  EXPECT_EQ(floor_div((b * (length + 1) + cached) * 64, 64 * length + 64), b);
  const Expr head = Expr::index(2, 12);
  const Expr in_heads = ((b * 12 + head) * length + l) * 32 + Expr::index(3, 32);
  EXPECT_EQ(floor_div(in_heads, 384 * length), b);
  EXPECT_EQ(mod(floor_div(in_heads, 32 * length), 12), head);
}

TEST_F(SymParameters, DigitsJoin) {
  const Expr address = row * 384 + h;
  EXPECT_EQ(floor_div(address, 384 * length), floor_div(row, length));
  EXPECT_EQ(floor_div(address, 384 * length) * 384 * length + mod(address, 384 * length), address);
  EXPECT_EQ(batch * length * floor_div(row, length) + batch * mod(row, length), batch * row);
}

TEST_F(SymParameters, SlopesAndRangesAreExpressions) {
  const Expr address = b * (length - 1) * 8 + l;
  EXPECT_EQ(address.slope(0), 8 * length - 8);
  EXPECT_EQ(address.stride(0), std::nullopt);
  EXPECT_TRUE(is_affine(address));
  EXPECT_FALSE(is_affine(b * l));
  EXPECT_EQ(range_of(b * length + l).value_or(Range()).size(), batch * length);
  EXPECT_EQ(exact_quotient(batch * length + batch, length + 1), batch);
  EXPECT_EQ(exact_quotient(batch * length + 1, length), std::nullopt);
  EXPECT_EQ((batch * length + 1).estimate(), 513);
  EXPECT_EQ(parse(testing::PrintToString(address)), address);
}

/// Random expressions, each beside a function that computes it with no simplification.
class SymParameterFuzz : public testing::Test {
 protected:
  struct Point {
    std::vector<int64_t> symbols;
    std::vector<int64_t> parameters;
  };
  struct Twin {
    Expr expr;
    std::function<int64_t(const Point&)> plain;
  };

  int64_t draw(int64_t lo, int64_t hi) { return lo + static_cast<int64_t>(random_() % (hi - lo + 1)); }

  static Twin as_it_is(const Expr& expr) {
    return {expr, [expr](const Point& point) { return expr.evaluate(point.symbols, point.parameters); }};
  }

  Expr size() {
    const auto parameter = [&] { return Expr::parameter(static_cast<int>(draw(0, 1)), {1, kSizeBounds.hi}); };
    switch (draw(0, 5)) {
      case 0: return draw(2, 6);
      case 1: return parameter() + draw(0, 2);
      case 2: return parameter() * draw(1, 4);
      case 3: return parameter() * parameter();
      case 4: return ceil_div(parameter(), 2);
      default: return parameter();
    }
  }

  Expr stride() { return product(std::span(extents).last(draw(1, 2))) * (draw(0, 3) == 0 ? size() : 1); }

  Twin leaf() {
    const auto index = [&](int id) { return Expr::index(id, extents[id]); };
    if (draw(0, 2) == 0) return as_it_is((index(0) * extents[1] + index(1)) * extents[2] + index(2));
    return as_it_is(draw(0, 2) == 0 ? size() - draw(0, 2) : index(static_cast<int>(draw(0, 2))));
  }

  Twin expression(int depth) {
    if (depth == 0) return leaf();
    const Twin a = expression(depth - 1);
    const auto with = [&](const Twin& b, const Expr& expr, int64_t (*op)(int64_t, int64_t)) {
      return Twin{expr, [x = a.plain, y = b.plain, op](const Point& point) { return op(x(point), y(point)); }};
    };
    const int64_t kind = draw(0, 6);
    const Twin b = kind < 3 ? as_it_is(stride()) : expression(static_cast<int>(draw(0, depth - 1)));
    switch (kind) {
      case 0: return with(b, a.expr * b.expr, checked::mul);
      case 1: return with(b, floor_div(a.expr, b.expr), checked::floor_div);
      case 2: return with(b, mod(a.expr, b.expr), checked::mod);
      case 3: return with(b, a.expr + b.expr, checked::add);
      case 4: return with(b, a.expr - b.expr, [](int64_t x, int64_t y) { return x - y; });
      case 5: return with(b, min(a.expr, b.expr), [](int64_t x, int64_t y) { return std::min(x, y); });
      default: return with(b, max(a.expr, b.expr), [](int64_t x, int64_t y) { return std::max(x, y); });
    }
  }

  Point point() {
    Point point{{}, {draw(1, 5), draw(1, 5)}};
    for (const Expr& extent : extents) {
      const int64_t last = extent.evaluate({}, point.parameters) - 1;
      point.symbols.push_back(std::clamp<int64_t>(draw(-1, last + 2), 0, last));
    }
    return point;
  }

  Exprs extents;

 private:
  std::mt19937_64 random_{11};
};

TEST_F(SymParameterFuzz, SimplifyingProvingAndRangesAgreeWithPlainEvaluation) {
  for (int round = 0; round < 3000; ++round) {
    extents = {size(), size(), size()};
    const Twin twin = expression(static_cast<int>(draw(1, 3)));
    const bool is_proved = is_nonnegative(twin.expr);
    const std::optional<Range> range = range_of(twin.expr);
    for (int sample = 0; sample < 12; ++sample) {
      const Point at = point();
      const int64_t value = twin.plain(at);
      ASSERT_EQ(twin.expr.evaluate(at.symbols, at.parameters), value) << twin.expr;
      ASSERT_TRUE(!is_proved || value >= 0) << twin.expr;
      if (!range) continue;
      ASSERT_LE(range->lo.evaluate({}, at.parameters), value) << twin.expr;
      ASSERT_GE(range->hi.evaluate({}, at.parameters), value) << twin.expr;
    }
  }
}

}  // namespace
}  // namespace fusee::sym
