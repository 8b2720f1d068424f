// The scalar work of one call, as a flat list of instructions over 64-bit registers: the sizes and numbers that
// somebody wants, and the checks of a scope's guards. Each value is computed once.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "sym/expr.h"

namespace fusee::sym {

class Scope;

using Register = int32_t;

enum class Fit : uint8_t {
  Holds,
  /// Also where Python would raise, or leave 64 bits.
  BreaksGuard,
  BreaksAssumption,
};

/// Immutable: any number of threads may run it at once, each with registers of its own. It allocates nothing.
class Calculator {
 public:
  /// One that has nothing to do.
  Calculator();
  Calculator(Calculator&& other) noexcept;
  Calculator& operator=(Calculator&& other) noexcept;
  ~Calculator();

  bool empty() const { return size_ == 0; }
  /// How many registers it needs. They need no initial values.
  int size() const { return size_; }

  /// Does the work that became possible at this stage (see `Scope::stage_of`), after that of the earlier ones. Within
  /// a stage the guards are checked before the assumptions, and those before anything else is computed.
  Fit run(int stage, std::span<const int64_t> free, std::span<int64_t> registers) const;
  /// All stages in turn.
  Fit run_all(std::span<const int64_t> free, std::span<int64_t> registers) const;

 private:
  friend class CalculatorBuilder;
  struct Code;
  std::unique_ptr<const Code> code_;
  int size_ = 0;
};

class CalculatorBuilder {
 public:
  enum class Checks : uint8_t {
    None,
    Entry,  ///< The guards of stage zero.
    Rest,   ///< The other guards, and all assumptions.
  };

  /// `scope` is null where there are only constants. It must outlive the builder.
  CalculatorBuilder(const Scope* scope, Checks checks);
  ~CalculatorBuilder();

  /// The register that will hold a uniform expression.
  Register add(const Expr& expr);
  /// The checks are those that the scope has now.
  Calculator finish() &&;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusee::sym
