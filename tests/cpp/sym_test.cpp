#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "sym/bounds.h"
#include "sym/checked.h"
#include "sym/expr.h"
#include "sym/parser.h"

namespace fusee::sym {
namespace {

std::string text(const Expr& expr) {
  std::ostringstream out;
  out << expr;
  return out.str();
}

class Sym : public testing::Test {
 protected:
  int64_t draw(int64_t lo, int64_t hi) { return lo + static_cast<int64_t>(random_() % (hi - lo + 1)); }

  const Expr i = Expr::index(0, 10);
  const Expr j = Expr::index(1, 4);
  const Expr x = Expr::index(2, 1000);
  const Expr n = Expr::symbol(3, {1, kUnbounded.hi});

 private:
  std::mt19937_64 random_{7};
};

TEST_F(Sym, SumsAndProductsAreCanonical) {
  EXPECT_EQ(i + j + 2 - i, 2 + j);
  EXPECT_EQ((i + j).hash(), (j + i).hash());
  EXPECT_TRUE((3 * i - i * 3).is_constant());
  EXPECT_EQ((i + 1) * (j - 2), i * j - 2 * i + j - 2);
  EXPECT_EQ((x * i) * j, i * (j * x));
  EXPECT_NE(i, Expr::index(0, 11));
}

TEST_F(Sym, ASymbolWithOneValueIsAConstant) {
  EXPECT_EQ(Expr::symbol(0, {3, 3}), 3);
  EXPECT_EQ(Expr::index(0, 1), 0);
  EXPECT_EQ(Expr::index(0, 0), 0);
}

TEST_F(Sym, BoundsSaturate) {
  EXPECT_EQ((3 * i - j + 1).bounds(), (Bounds{-2, 28}));
  EXPECT_EQ((n - 5).bounds(), (Bounds{-4, kUnbounded.hi}));
  EXPECT_EQ((5 - n).bounds(), (Bounds{kUnbounded.lo, 4}));
  EXPECT_EQ(floor_div(n, 2).bounds(), (Bounds{0, kUnbounded.hi}));
  EXPECT_EQ((x * (int64_t{1} << 60)).bounds(), (Bounds{0, kUnbounded.hi}));
  EXPECT_EQ(Expr::index(0, n).bounds(), (Bounds{0, kUnbounded.hi}));
}

TEST_F(Sym, WhatHasNoAnswerThrows) {
  EXPECT_THROW(Expr(kUnbounded.hi) + 1, std::overflow_error);
  EXPECT_THROW(i * kUnbounded.hi * 2, std::overflow_error);
  EXPECT_THROW(floor_div(i, 0), std::domain_error);
  EXPECT_THROW(mod(i, -1), std::domain_error);
  EXPECT_THROW(i.value(), std::logic_error);
}

TEST_F(Sym, DivisionFoldsByBounds) {
  EXPECT_EQ(floor_div(-7, 2), -4);
  EXPECT_EQ(mod(-7, 2), 1);
  EXPECT_EQ(ceil_div(7, 2), 4);
  EXPECT_EQ(floor_div(63 - i, 64), 0);
  EXPECT_EQ(mod(i + 5, 64), i + 5);
  EXPECT_EQ(floor_div(i - 20, 10), -2);
  EXPECT_EQ(floor_div(i, n + 9), 0);
  EXPECT_EQ(mod(n, n), 0);
}

TEST_F(Sym, DivisionTakesOutMultiplesAndCommonFactors) {
  EXPECT_EQ(floor_div(x - 8 * i + 16, 4), floor_div(x, 4) - 2 * i + 4);
  EXPECT_EQ(mod(x - 8 * i + 16, 4), mod(x, 4));
  EXPECT_EQ(floor_div(6 * x + 1, 4), floor_div(3 * x, 2));
  EXPECT_EQ(floor_div(4 * x + j, 12), floor_div(x, 3));
  EXPECT_EQ(mod(4 * x + j, 12), 4 * mod(x, 3) + j);
  EXPECT_EQ(mod(4 * x - j - 1, 12), 4 * mod(x - 1, 3) + 3 - j);
}

TEST_F(Sym, NestedDivisionsFlatten) {
  EXPECT_EQ(floor_div(floor_div(x, 3) + 2, 5), floor_div(x + 6, 15));
  EXPECT_EQ(mod(mod(x, 12), 4), mod(x, 4));
  EXPECT_EQ(mod(mod(x, 12) + i, 4), mod(x + i, 4));
  EXPECT_EQ(floor_div(mod(x, 12), 4), mod(floor_div(x, 4), 3));
}

TEST_F(Sym, DigitsJoin) {
  EXPECT_EQ(-21 * floor_div(x, 7) - 3 * mod(x, 7), -3 * x);
  EXPECT_EQ(8 * mod(floor_div(x, 4), 3) + 2 * mod(x, 4), 2 * mod(x, 12));
  const Expr y = mod(x, 12) + i;
  EXPECT_EQ(4 * floor_div(y, 4) + mod(y, 4), y);
}

TEST_F(Sym, MinAndMaxFoldByTheirDifference) {
  EXPECT_EQ(min(x + j, x + 3), x + j);
  EXPECT_EQ(max(x + j, x + 3), x + 3);
  EXPECT_EQ(max(n, 1), n);
  EXPECT_EQ(min(n - 5, kUnbounded.hi), n - 5);
  EXPECT_EQ(min(i, j), min(j, i));
}

TEST_F(Sym, StrideIsKnownOnlyWhereItIsConstant) {
  const Expr address = 3 * i + mod(x, 7);
  EXPECT_EQ(address.stride(0), 3);
  EXPECT_EQ(address.stride(1), 0);
  EXPECT_EQ(address.stride(2), std::nullopt);
  EXPECT_TRUE(address.depends_on(2));
  EXPECT_FALSE(address.depends_on(1));
}

TEST_F(Sym, SubstitutionIsSimultaneousAndSharesWhatStays) {
  EXPECT_EQ((i + 2 * j + x).substitute(Exprs{j, i}), j + 2 * i + x);
  const Expr address = 3 * i + mod(x, 7);
  EXPECT_EQ(address.substitute(Exprs{i, 0}).terms().data(), address.terms().data());
}

TEST_F(Sym, TextShowsBounds) {
  EXPECT_EQ(text(4 * floor_div(x, 8) - j + min(n, 3) - 1), "-s1{0..3} + 4*(s2{0..999} // 8) + min(s3{1..}, 3) - 1");
  EXPECT_EQ(parse("s3{1..} * (2 + -3)"), -n);
  EXPECT_EQ(parse(text(i + kUnbounded.lo)), i + kUnbounded.lo);
  for (const char* bad : {"", "1 +", "s0", "s0{3..2}", "(1", "1 2", "99999999999999999999"}) {
    EXPECT_THROW(parse(bad), std::invalid_argument) << bad;
  }
}

class SymAddresses : public Sym {
 protected:
  /// Half are the addresses of strided views, whose coefficients nest; the others have any coefficients.
  Expr random_address() {
    const bool nested = draw(0, 1) == 0;
    Expr address = draw(0, 1) * draw(0, 50);
    int64_t stride = 1;
    for (int id = static_cast<int>(draw(0, 3)); id >= 0; --id) {
      const int64_t size = draw(1, 9);
      const int64_t first = draw(0, 7) == 0 ? draw(1, 5) : 0;
      const Expr index = Expr::symbol(id, {first, first + size - 1});
      address = address + (draw(0, 5) == 0 ? first + size - 1 - index : index) * (nested ? stride : draw(0, 40));
      stride *= size * draw(1, 2);
    }
    return address;
  }

  /// Descending, and ending in one. With gaps, a stride need not divide the one before it.
  Exprs random_strides(bool gaps) {
    std::vector<int64_t> strides{1};
    for (int64_t more = draw(1, 4); more > 0; --more) {
      strides.push_back(strides.back() * draw(1, 8) + (gaps ? draw(0, 3) : 0));
    }
    std::ranges::reverse(strides);
    return constants(strides);
  }

  void expect_whole(const Expr& address, const Exprs& coordinates, const Exprs& strides) {
    ASSERT_EQ(dot(coordinates, strides), address) << testing::PrintToString(strides);
    const int64_t factor = draw(-3, 5);
    Expr sum;
    for (size_t dim = strides.size(); dim-- > 0;) sum = sum + coordinates[dim] * strides[dim] * factor;
    ASSERT_EQ(sum, address * factor) << testing::PrintToString(strides);
  }

  static constexpr int kRounds = 5000;
};

TEST_F(SymAddresses, ComeBackFromRunningRemainders) {
  for (int round = 0; round < kRounds && !HasFailure(); ++round) {
    const Expr address = random_address();
    const Exprs strides = random_strides(round % 2 == 0);
    Exprs coordinates;
    Expr rest = address;
    for (const Expr& stride : strides) {
      coordinates.push_back(floor_div(rest, stride));
      rest = mod(rest, stride);
    }
    expect_whole(address, coordinates, strides);
  }
}

TEST_F(SymAddresses, ComeBackFromDigits) {
  for (int round = 0; round < kRounds && !HasFailure(); ++round) {
    const Expr address = random_address();
    const Exprs strides = random_strides(false);
    Exprs coordinates{floor_div(address, strides[0])};
    for (size_t dim = 1; dim < strides.size(); ++dim) {
      coordinates.push_back(mod(floor_div(address, strides[dim]), floor_div(strides[dim - 1], strides[dim])));
    }
    expect_whole(address, coordinates, strides);
  }
}

class SymFuzz : public Sym {
 protected:
  /// An expression, its value at `point` by plain arithmetic, and how it was made.
  struct Sample {
    Expr expr;
    int64_t value;
    std::string recipe;
  };

  void choose_point() {
    for (int id = 0; id < kSymbols; ++id) {
      const int64_t lo = draw(0, 2) == 0 ? draw(-9, 9) : 0;
      const int64_t hi = lo + draw(1, 30);
      point[id] = draw(lo, hi);
      symbols_[id] = Expr::symbol(id, {draw(0, 19) == 0 ? kUnbounded.lo : lo, draw(0, 9) == 0 ? kUnbounded.hi : hi});
    }
  }

  Sample sample(int depth) {
    if (depth == 0) {
      const int64_t id = draw(0, kSymbols - 1);
      return {symbols_.at(id), point.at(id), text(symbols_.at(id))};
    }
    const Sample a = sample(depth - 1);
    const Sample b = draw(0, 2) == 0 ? constant(-20, 20) : sample(static_cast<int>(draw(0, depth - 1)));
    const Sample d = b.value > 0 && draw(0, 7) == 0 ? b : constant(1, 12);
    const auto infix = [&](const char* sign, const Sample& rhs) { return "(" + a.recipe + sign + rhs.recipe + ")"; };
    const auto call = [&](const char* name) { return name + infix(", ", b); };
    switch (draw(0, 10)) {
      case 0:
      case 1: return {a.expr + b.expr, a.value + b.value, infix(" + ", b)};
      case 2: return {a.expr - b.expr, a.value - b.value, infix(" - ", b)};
      case 3: return {a.expr * d.expr, a.value * d.value, infix(" * ", d)};
      case 4:
      case 5: return {floor_div(a.expr, d.expr), checked::floor_div(a.value, d.value), infix(" // ", d)};
      case 6:
      case 7: return {mod(a.expr, d.expr), checked::mod(a.value, d.value), infix(" % ", d)};
      case 8: return {floor_div(a.expr, d.expr) * d.expr + mod(a.expr, d.expr), a.value, infix(" rejoined at ", d)};
      case 9: return {min(a.expr, b.expr), std::min(a.value, b.value), call("min")};
      default: return {max(a.expr, b.expr), std::max(a.value, b.value), call("max")};
    }
  }

  static constexpr int kSymbols = 3;
  std::array<int64_t, kSymbols> point{};

 private:
  Sample constant(int64_t lo, int64_t hi) {
    const int64_t value = draw(lo, hi);
    return {value, value, std::to_string(value)};
  }

  std::array<Expr, kSymbols> symbols_;
};

// Depths rise, so that the first failure is a short one.
TEST_F(SymFuzz, AgreesWithPlainArithmetic) {
  constexpr int kRounds = 3000;
  for (int round = 0; round < 6 * kRounds; ++round) {
    choose_point();
    const auto [expr, value, recipe] = sample(1 + round / kRounds);
    SCOPED_TRACE(recipe + " at " + testing::PrintToString(point));
    ASSERT_EQ(expr.evaluate(point), value);
    ASSERT_EQ(expr.substitute(constants(point)), value);
    ASSERT_EQ(expr.substitute(Exprs{point[0]}).evaluate(point), value);
    ASSERT_LE(expr.bounds().lo, value);
    ASSERT_GE(expr.bounds().hi, value);
    ASSERT_EQ(parse(text(expr)), expr);
  }
}

}  // namespace
}  // namespace fusee::sym
