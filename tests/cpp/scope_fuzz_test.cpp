// Random programs are traced in a scope, and then evaluated plainly at other inputs.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <random>
#include <sstream>
#include <vector>

#include "sym/bounds.h"
#include "sym/calculator.h"
#include "sym/parser.h"
#include "sym/printer.h"
#include "sym/scope_text.h"

namespace fusee::sym {
namespace {

using enum Function;
using Checks = CalculatorBuilder::Checks;
using Numbers = std::vector<Number>;

constexpr int kPrograms = 1000;
constexpr int kSteps = 14;
constexpr int kCalls = 30;

struct Mode {
  /// Whether it keeps to what the scope guards no more strictly than it must.
  bool is_exact = false;
  bool has_huge_ints = false;
  bool forks = false;
  /// Whether the scope and the values go through their text, before any fork.
  bool is_saved = false;
};

/// Its operands are the places of earlier values. The inputs come first, then some constants.
struct Step {
  enum class Action : uint8_t { Apply, Decide, Equal, Less, Pin, Name, Settle };
  Action action;
  Function function;
  std::vector<int> operands;
};

/// What a program gave.
struct Course {
  Numbers values;
  /// All that the caller has learnt.
  Numbers answers;
  /// The signs of the divisors and the exponents among ints, which the scope may guard.
  std::vector<bool> signs;
  bool has_failed = false;
};

Numbers operands_of(const Step& step, const Course& course) {
  Numbers operands;
  for (const int place : step.operands) operands.push_back(course.values[place]);
  return operands;
}

void evaluate(const Step& step, Course& course) {
  const Numbers operands = operands_of(step, course);
  const Number& first = operands.front();
  switch (step.action) {
    case Step::Action::Apply: {
      const std::optional<Number> result = compute(step.function, operands);
      course.has_failed |= !result;
      course.values.push_back(result.value_or(0));
      course.signs.push_back(step.function >= FloorDiv && step.function <= Pow && operands.back().to_double() < 0);
      break;
    }
    case Step::Action::Decide: course.answers.emplace_back(first.to_double() != 0); break;
    case Step::Action::Equal: course.answers.push_back(*compute(Eq, operands)); break;
    case Step::Action::Less: course.answers.push_back(*compute(Lt, operands)); break;
    case Step::Action::Pin: course.answers.push_back(first); break;
    case Step::Action::Name:
    case Step::Action::Settle: course.values.push_back(first); break;
  }
}

void trace(const Step& step, Scope& scope, Course& course) {
  const Numbers operands = operands_of(step, course);
  const Number& first = operands.front();
  switch (step.action) {
    case Step::Action::Apply: course.values.push_back(scope.apply(step.function, operands).value()); break;
    case Step::Action::Decide: course.answers.emplace_back(scope.decide(first)); break;
    case Step::Action::Equal: course.answers.emplace_back(scope.equal(first.word(), operands[1].word())); break;
    case Step::Action::Less: course.answers.emplace_back(scope.less(first.word(), operands[1].word())); break;
    case Step::Action::Pin: course.answers.push_back(scope.pin(first)); break;
    case Step::Action::Name: course.values.push_back(scope.name(first)); break;
    case Step::Action::Settle: course.values.emplace_back(first.kind(), scope.settle(first.word())); break;
  }
}

std::vector<int64_t> words_of(const Numbers& numbers) {
  std::vector<int64_t> words;
  for (const Number& number : numbers) words.push_back(number.word().value());
  return words;
}

/// One random program, with its trace.
class Trial {
 public:
  Trial(Mode mode, int seed) : mode_(mode), random_(seed) {
    const Numbers inputs = draw_inputs();
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      const std::optional<Bounds> bounds = slot < kSizes ? std::optional(kSizeBounds) : std::nullopt;
      traced_.values.push_back(slot == kSizes - 1 ? scope_->add_datum(inputs[slot], bounds)
                                                  : scope_->add_input(inputs[slot], bounds));
    }
    traced_.values.insert(traced_.values.end(), kConstants.begin(), kConstants.end());
    example_ = evaluated(inputs);
    extend();
    if (mode.is_saved) save_and_load();
    if (mode.forks) fork();
  }

  /// Returns how many of the calls passed the checks.
  int check_calls() {
    const Calculator entry = CalculatorBuilder(scope_.get(), Checks::Entry).finish();
    CalculatorBuilder builder(scope_.get(), Checks::Rest);
    std::vector<Register> places;
    for (const Number& value : traced_.values) {
      places.push_back(builder.add(value.word()));
      places.push_back(builder.add(scope_->resolve(value.word())));
    }
    const Calculator rest = std::move(builder).finish();
    std::vector<int64_t> registers(std::max(entry.size(), rest.size()));

    int passed = 0;
    for (int call = 0; call < kCalls; ++call) {
      const Numbers inputs = call == 0 ? example_inputs() : draw_near_example();
      const Course plain = evaluated(inputs);
      const std::vector<int64_t> free = words_of(inputs);
      if (entry.run_all(free, registers) != Fit::Holds || rest.run_all(free, registers) != Fit::Holds) {
        const bool is_alike = !plain.has_failed && plain.answers == example_.answers && plain.signs == example_.signs;
        EXPECT_FALSE(is_alike && (mode_.is_exact || call == 0)) << describe(inputs);
      } else if (!plain.has_failed || !mode_.has_huge_ints) {  // Python's own ints go on past 64 bits.
        ++passed;
        EXPECT_TRUE(agrees(plain, places, registers)) << describe(inputs);
      }
    }
    return passed;
  }

 private:
  static constexpr size_t kSizes = 4;
  static constexpr size_t kInputs = 9;
  inline static const Numbers kConstants{0, 1, 2, 3, 4, -2, 0.5};

  size_t below(size_t count) { return random_() % count; }

  template <class Items>
  auto pick(const Items& items) {
    return items[below(items.size())];
  }

  Number draw_input(size_t slot) {
    static constexpr std::array kFloats{0.0, -0.0, 0.5, -1.5, 3.0, double{NAN}, double{INFINITY}};
    static constexpr std::array<int64_t, 6> kHuge{kUnbounded.lo, kUnbounded.lo + 1, -(1L << 40),
                                                  1L << 31,      1L << 62,          kUnbounded.hi};
    if (slot < kSizes) return below(7);
    if (slot < kSizes + 2) return mode_.has_huge_ints && below(2) == 0 ? pick(kHuge) : static_cast<int>(below(9)) - 4;
    return slot < kSizes + 4 ? Number(pick(kFloats)) : Number(below(2) == 0);
  }

  Numbers draw_inputs() {
    Numbers inputs;
    for (size_t slot = 0; slot < kInputs; ++slot) inputs.push_back(draw_input(slot));
    return inputs;
  }

  Numbers example_inputs() const { return {example_.values.begin(), example_.values.begin() + kInputs}; }

  Numbers draw_near_example() {
    Numbers inputs = example_inputs();
    for (size_t changes = 1 + below(4); changes > 0; --changes) {
      const size_t slot = below(kInputs);
      inputs[slot] = draw_input(slot);
    }
    return inputs;
  }

  /// Mostly ints, and mostly recent ones.
  int draw_operand() {
    const size_t count = example_.values.size();
    const size_t made = count - kInputs - kConstants.size();
    const size_t place = made > 0 && below(2) == 0 ? count - 1 - below(std::min<size_t>(made, 3)) : below(count);
    return example_.values[place].is_float() && below(2) == 0 ? draw_operand() : static_cast<int>(place);
  }

  Step draw_step() {
    using enum Step::Action;
    static constexpr std::array kActions{Apply, Apply,  Apply,  Apply, Apply, Apply, Apply, Apply, Apply,
                                         Apply, Decide, Decide, Equal, Equal, Less,  Pin,   Name,  Settle};
    static constexpr std::array kBinary{Add, Add, Sub,     Sub, Mul, Mul, Mul, FloorDiv, FloorDiv, Mod, Mod, Min,
                                        Max, Pow, TrueDiv, Shl, Shr, Eq,  Ne,  Lt,       Le,       And, Or};
    static constexpr std::array kUnary{Neg, Abs, Not, Floor, Sqrt};
    Step step{pick(kActions), Copy, {draw_operand()}};
    const bool is_binary = step.action == Equal || step.action == Less || (step.action == Apply && below(6) > 0);
    if (is_binary) step.operands.push_back(draw_operand());
    if (step.action == Apply) step.function = is_binary ? pick(kBinary) : pick(kUnary);
    return step;
  }

  bool is_allowed(const Step& step) const {
    const Numbers operands = operands_of(step, example_);
    const bool is_extremum = step.function == Min || step.function == Max || step.function == Abs;
    if (is_extremum && (mode_.is_exact || operands.front().kind() != operands.back().kind())) return false;
    if (step.action == Step::Action::Apply) {
      const std::optional<Number> result = compute(step.function, operands);
      return result && (mode_.has_huge_ints || result->is_float() || std::fabs(result->to_double()) < 1000);
    }
    return operands.size() == 1 || std::ranges::none_of(operands, &Number::is_float);
  }

  void extend() {
    for (const size_t end = steps_.size() + kSteps; steps_.size() < end;) {
      const Step step = draw_step();
      if (!is_allowed(step)) continue;
      steps_.push_back(step);
      evaluate(step, example_);
      trace(step, *scope_, traced_);
    }
  }

  void save_and_load() {
    const std::vector<std::string> statements = ScopeText::write(*scope_);
    scope_ = std::make_unique<Scope>();
    for (const std::string& statement : statements) {
      Scanner scanner(statement, scope_.get());
      ScopeText::read(scanner, *scope_);
    }
    ScopeText::check_resolved(*scope_);
    for (Number& value : traced_.values) {
      const std::string text = (std::ostringstream() << WithKind{value}).str();
      Scanner scanner(text, scope_.get());
      value = parse_number(scanner);
    }
  }

  /// Goes on in a fork, at other inputs if any are found that pass.
  void fork() {
    const Calculator entry = CalculatorBuilder(scope_.get(), Checks::Entry).finish();
    const Calculator rest = CalculatorBuilder(scope_.get(), Checks::Rest).finish();
    std::vector<int64_t> registers(std::max(entry.size(), rest.size()));
    for (int call = 0; call < kCalls; ++call) {
      const Numbers inputs = draw_near_example();
      const std::vector<int64_t> free = words_of(inputs);
      if (entry.run_all(free, registers) != Fit::Holds || rest.run_all(free, registers) != Fit::Holds) continue;
      if (Course other = evaluated(inputs); !other.has_failed) example_ = std::move(other);
    }
    scope_ = std::make_unique<Scope>(scope_->fork(words_of(example_inputs())));
    extend();
  }

  Course evaluated(const Numbers& inputs) const {
    Course course{inputs};
    course.values.insert(course.values.end(), kConstants.begin(), kConstants.end());
    for (const Step& step : steps_) evaluate(step, course);
    return course;
  }

  bool agrees(const Course& plain, std::span<const Register> places, std::span<const int64_t> registers) const {
    for (size_t i = 0; i < places.size(); ++i) {
      if (Number(traced_.values[i / 2].kind(), registers[places[i]]) != plain.values[i / 2]) return false;
    }
    return !plain.has_failed && plain.answers == traced_.answers;
  }

  std::string describe(const Numbers& inputs) const {
    std::ostringstream out;
    for (const Step& step : steps_) {
      out << "action " << static_cast<int>(step.action) << ' ' << name_of(step.function);
      for (const Number& operand : operands_of(step, traced_)) out << " | " << operand;
      out << '\n';
    }
    out << scope_->str() << "at";
    for (const Number& input : inputs) out << ' ' << input;
    return out.str();
  }

  Mode mode_;
  std::mt19937_64 random_;
  std::unique_ptr<Scope> scope_ = std::make_unique<Scope>();
  std::vector<Step> steps_;
  Course example_;
  Course traced_;
};

void fuzz(Mode mode) {
  int passed = 0;
  for (int seed = 0; seed < kPrograms && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    passed += Trial(mode, seed).check_calls();
  }
  EXPECT_GT(passed, 3 * kPrograms);
}

TEST(ScopeFuzz, ACallThatPassesGetsThePlainAnswers) { fuzz({}); }
TEST(ScopeFuzz, ACallThatGetsTheSameAnswersPasses) { fuzz({.is_exact = true}); }
TEST(ScopeFuzz, HugeIntsGiveNoWrongAnswer) { fuzz({.has_huge_ints = true}); }
TEST(ScopeFuzz, AForkKeepsItsGuards) { fuzz({.forks = true}); }
TEST(ScopeFuzz, ASavedScopeAdmitsTheSameCalls) { fuzz({.is_exact = true, .is_saved = true}); }
TEST(ScopeFuzz, ASavedScopeGoesOnLearning) { fuzz({.forks = true, .is_saved = true}); }
TEST(ScopeFuzz, ASavedScopeTakesHugeInts) { fuzz({.has_huge_ints = true, .is_saved = true}); }

}  // namespace
}  // namespace fusee::sym
