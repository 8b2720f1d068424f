// The instructions of a calculator. For the files of this folder only.
#pragma once

#include <cstdint>
#include <vector>

#include "sym/calculator.h"
#include "sym/routine.h"

namespace fusee::sym {

struct Instruction {
  /// Those that compute fail if they leave 64 bits.
  enum class Code : uint8_t {
    Load,        ///< result = free[k]
    Constant,    ///< result = k
    Affine,      ///< result = a * k + c
    Accumulate,  ///< result = a * k + b
    Call,        ///< result = run(a, b)
    Inside,      ///< Fails unless k <= a <= c.
    Outside,     ///< Fails if so.
  };

  Code code = Code::Constant;
  /// What it means if it fails.
  Fit failure = Fit::BreaksGuard;
  Register result = -1;
  Register a = -1;
  Register b = -1;
  int64_t k = 0;
  int64_t c = 0;
  Routine::Run run = nullptr;
};

struct Calculator::Code {
  std::vector<Instruction> instructions;
  /// Where the instructions of each stage begin, and lastly where they end.
  std::vector<int> starts;

  /// The first instruction of these stages that fails; null if none does.
  const Instruction* run(int first_stage, int last_stage, const int64_t* free, int64_t* registers) const;
};

}  // namespace fusee::sym
