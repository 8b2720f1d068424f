#include "sym/scope.h"

#include <gtest/gtest.h>

#include <cmath>
#include <sstream>
#include <string>
#include <vector>

#include "sym/bounds.h"
#include "sym/calculator.h"
#include "sym/diagnosis.h"

namespace fusee::sym {
namespace {

using Checks = CalculatorBuilder::Checks;

/// Its guards and assumptions.
std::string conditions_of(const Scope& scope) {
  std::istringstream lines(scope.str());
  std::string conditions;
  for (std::string line; std::getline(lines, line);) {
    if (line[0] != 'p') conditions += (conditions.empty() ? "" : "; ") + line;
  }
  return conditions;
}

Fit fit(const Scope& scope, Checks checks, const std::vector<int64_t>& free) {
  const Calculator calculator = CalculatorBuilder(&scope, checks).finish();
  std::vector<int64_t> registers(calculator.size());
  return calculator.run_all(free, registers);
}

int64_t bits(double value) { return Number(value).word().value(); }

class Scopes : public testing::Test {
 protected:
  Expr size(int64_t example) { return scope.add_input(example, kSizeBounds).word(); }
  Number apply(Function function, std::initializer_list<Number> operands) { return *scope.apply(function, operands); }
  bool holds(const std::vector<int64_t>& free) const { return fit(scope, Checks::Entry, free) == Fit::Holds; }
  std::string conditions() const { return conditions_of(scope); }

  Scope scope;
};

TEST_F(Scopes, WhatTheBoundsImplyIsNoGuard) {
  const Expr n = size(5);
  EXPECT_TRUE(scope.at_most(0, 3 * n));
  EXPECT_TRUE(scope.less(n, kUnbounded.hi));
  EXPECT_FALSE(scope.equal(2 * n, 7));
  EXPECT_EQ(conditions(), "");
  EXPECT_TRUE(CalculatorBuilder(&scope, Checks::Entry).finish().empty());
}

TEST_F(Scopes, GuardsOnOneParameterBecomeItsBounds) {
  const Expr n = size(20);
  scope.equal(n, 2);
  scope.equal(n, 0);
  scope.equal(n, 1);
  scope.less(3 * n + 1, 3000);
  scope.at_most(floor_div(n, 4), 127);
  EXPECT_EQ(conditions(), "guard 3 <= p0 <= 511");
  EXPECT_EQ(scope.resolve(n).bounds(), (Bounds{3, 511}));
  EXPECT_EQ(scope.resolve(min(n, 512)), scope.resolve(n));
  EXPECT_EQ(Diagnosis(scope, {"n"}).broken_guard(std::vector<int64_t>{600}).value().condition, "n <= 511");
}

TEST_F(Scopes, AnEquationEliminatesItsLatestParameter) {
  const Expr a = size(3);
  const Expr b = size(4);
  const Expr c = size(13);
  scope.less(a * b, c);
  EXPECT_TRUE(scope.equal(a * b + 1, c));
  EXPECT_EQ(scope.resolve(c), a * b + 1);
  EXPECT_EQ(conditions(), "guard p2 == p0*p1 + 1");
  EXPECT_TRUE(scope.equal(8 * b, 32));
  EXPECT_EQ(scope.resolve(c), 4 * a + 1);
}

TEST_F(Scopes, AProductThatIsNotZeroHasPositiveFactors) {
  const Expr a = size(3);
  const Expr b = size(4);
  const Expr c = size(4);
  EXPECT_FALSE(scope.equal(768 * a * b, 0));
  EXPECT_TRUE(scope.equal(a * b, a * c));
  EXPECT_EQ(conditions(), "guard p0 >= 1; guard p1 >= 1; guard p2 == p1");
}

TEST_F(Scopes, AMultipleGetsAParameterForItsQuotient) {
  const Expr n = size(12);
  EXPECT_FALSE(scope.equal(n, 0));
  EXPECT_TRUE(scope.equal(4 * floor_div(n, 4), n));
  EXPECT_EQ(scope.resolve(mod(n, 2)), 0);
  EXPECT_EQ(scope.resolve(n), 4 * scope.resolve(floor_div(n, 4)));
  EXPECT_TRUE(holds({40}));
  EXPECT_FALSE(holds({41}));
  EXPECT_FALSE(holds({0}));
}

TEST_F(Scopes, AnEquationDecidesItsExtremaFirst) {
  const Expr n = size(5);
  const Expr most = size(9);
  const Expr m = size(5);
  EXPECT_TRUE(scope.equal(min(n, most), m));
  EXPECT_EQ(scope.resolve(min(n, most)), scope.resolve(m));
  EXPECT_EQ(conditions(), "guard p2 == p0; guard p0 <= p1");
}

TEST_F(Scopes, AnInputIsNeverReplacedByADatum) {
  const Expr count = scope.add_datum(3, kSizeBounds).word();
  const Expr n = size(3);
  const Expr twice = size(6);
  scope.equal(twice, 2 * count);
  EXPECT_EQ(scope.stage_of(scope.resolve(twice)), 0);
  EXPECT_TRUE(holds({4, 3, 6}));
  EXPECT_EQ(fit(scope, Checks::Rest, {4, 3, 6}), Fit::BreaksGuard);
  scope.equal(n, count);
  EXPECT_EQ(scope.stage_of(scope.resolve(count)), 0);
}

TEST_F(Scopes, ABranchOnAFloatGuardsItsCondition) {
  const Number rate = scope.add_input(0.5);
  const Number is_small = apply(Function::Lt, {apply(Function::Mul, {rate, 2}), 3});
  EXPECT_EQ(scope.known(is_small), std::nullopt);
  EXPECT_TRUE(scope.decide(is_small));
  EXPECT_EQ(apply(Function::Lt, {apply(Function::Mul, {rate, 2}), 3}), Number(true));
  EXPECT_TRUE(holds({bits(-7)}));
  EXPECT_FALSE(holds({bits(1.5)}));
  EXPECT_FALSE(holds({bits(NAN)}));
}

TEST_F(Scopes, AFloatIsPinnedByItsBits) {
  const Number zero = scope.add_input(-0.0);
  const Number cosine = apply(Function::Cos, {zero});
  EXPECT_EQ(scope.pin(zero), Number(-0.0));
  EXPECT_EQ(scope.resolve(cosine), Number(1.0));
  EXPECT_EQ(conditions(), "guard p0 == -0.0");
  EXPECT_FALSE(holds({bits(0.0)}));
}

TEST_F(Scopes, WhatPythonCouldRefuseIsComputedThoughUnused) {
  const Number x = scope.add_input(4.0);
  apply(Function::Tanh, {x});
  apply(Function::TrueDiv, {x, 2});
  apply(Function::Sqrt, {x});
  EXPECT_EQ(conditions(), "guard p3 is defined");
  EXPECT_FALSE(holds({bits(-1)}));
}

TEST_F(Scopes, ADivisionByZeroGuardsOnlyTheDivisor) {
  const Number x = scope.add_input(4.0);
  EXPECT_EQ(scope.apply(Function::TrueDiv, {x, scope.add_input(0)}), std::nullopt);
  EXPECT_EQ(conditions(), "guard p1 == 0");
}

TEST_F(Scopes, IntsOfAnySizeAreSafe) {
  const Number a = scope.add_input(int64_t{1} << 40);
  const Number b = scope.add_input((int64_t{1} << 40) - 3);
  const Number difference = apply(Function::Sub, {a, b});
  const Number square = apply(Function::Mul, {difference, difference});
  EXPECT_TRUE(scope.equal(square.word(), 9));
  EXPECT_TRUE(scope.less(kUnbounded.lo, b.word()));
  EXPECT_TRUE(holds({3, 0}));
  EXPECT_FALSE(holds({kUnbounded.hi, -5}));
}

TEST_F(Scopes, ALongLoopMakesNoLargeExpression) {
  Number state = scope.add_input(1);
  Number time = scope.add_input(0.0);
  for (int step = 0; step < 500; ++step) {
    state = apply(Function::Mod, {apply(Function::Add, {apply(Function::Mul, {state, state}), 1}), 1009});
    time = apply(Function::Add, {time, 0.25});
  }
  scope.pin_all();
  EXPECT_EQ(scope.resolve(time), Number(125.0));
  EXPECT_TRUE(scope.resolve(state).is_constant());
}

TEST_F(Scopes, AForkTellsAssumptionsFromGuards) {
  const Expr n = size(5);
  const Number x = scope.add_input(2.0);
  const Expr count = scope.add_datum(3, kSizeBounds).word();
  scope.at_most(count, n);

  Scope fork = scope.fork(std::vector<int64_t>{100, bits(9), 0});
  EXPECT_EQ(fork.resolve(2 * n).estimate(), 200);
  EXPECT_TRUE(fork.equal(count, 0));
  EXPECT_EQ(fork.example(*fork.apply(Function::Sqrt, {x})), Number(3.0));
  EXPECT_EQ(conditions_of(fork), "guard p0 >= p2; assume p2 == 0; assume p3 is defined");
  EXPECT_EQ(fit(fork, Checks::Rest, {7, bits(1), 0}), Fit::Holds);
  EXPECT_EQ(fit(fork, Checks::Rest, {7, bits(1), 7}), Fit::BreaksAssumption);
  EXPECT_EQ(fit(fork, Checks::Rest, {7, bits(1), 8}), Fit::BreaksGuard);
  EXPECT_EQ(fit(fork, Checks::Rest, {7, bits(-1), 0}), Fit::BreaksAssumption);
  EXPECT_EQ(conditions(), "guard p0 >= p2");
}

}  // namespace
}  // namespace fusee::sym
