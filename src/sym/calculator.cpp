#include "sym/calculator.h"

#include <algorithm>
#include <limits>

#include "sym/calculator_code.h"
#include "sym/python_arithmetic.h"

namespace fusee::sym {
namespace {

bool multiply_add(int64_t a, int64_t k, int64_t addend, int64_t& result) {
  const python::Wide exact = python::Wide{a} * k + addend;
  result = static_cast<int64_t>(exact);
  return result == exact;
}

bool execute(const Instruction& step, const int64_t* free, int64_t* r) {
  switch (step.code) {
    case Instruction::Code::Load: r[step.result] = free[step.k]; return true;
    case Instruction::Code::Constant: r[step.result] = step.k; return true;
    case Instruction::Code::Affine: return multiply_add(r[step.a], step.k, step.c, r[step.result]);
    case Instruction::Code::Accumulate: return multiply_add(r[step.a], step.k, r[step.b], r[step.result]);
    case Instruction::Code::Call: return step.run(r[step.a], r[step.b], r[step.result]);
    case Instruction::Code::Inside: return step.k <= r[step.a] && r[step.a] <= step.c;
    case Instruction::Code::Outside: return r[step.a] < step.k || step.c < r[step.a];
  }
  return false;
}

Fit fit_of(const Instruction* failed) { return failed == nullptr ? Fit::Holds : failed->failure; }

}  // namespace

const Instruction* Calculator::Code::run(int first_stage, int last_stage, const int64_t* free,
                                         int64_t* registers) const {
  const int stages = static_cast<int>(starts.size()) - 1;
  const Instruction* end = instructions.data() + starts[std::min(last_stage, stages - 1) + 1];
  for (const Instruction* step = instructions.data() + starts[std::min(first_stage, stages)]; step != end; ++step) {
    if (!execute(*step, free, registers)) return step;
  }
  return nullptr;
}

Calculator::Calculator() = default;
Calculator::Calculator(Calculator&& other) noexcept = default;
Calculator& Calculator::operator=(Calculator&& other) noexcept = default;
Calculator::~Calculator() = default;

Fit Calculator::run(int stage, std::span<const int64_t> free, std::span<int64_t> registers) const {
  return empty() ? Fit::Holds : fit_of(code_->run(stage, stage, free.data(), registers.data()));
}

Fit Calculator::run_all(std::span<const int64_t> free, std::span<int64_t> registers) const {
  return empty() ? Fit::Holds : fit_of(code_->run(0, std::numeric_limits<int>::max(), free.data(), registers.data()));
}

}  // namespace fusee::sym
