// A bound on the algebra that a text can ask for. A short product of sums multiplies out to any size, in the parser or
// in whatever asks for the number of a type's elements, so the work is counted where expressions are made.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "sym/expr.h"

namespace fusee::sym {

/// While one lives, making expressions on its thread throws std::length_error once that has taken more steps than a
/// text of this length may, or gives an atom of too many parts. A step is a visit to an atom.
class WorkLimit {
 public:
  static constexpr int64_t kFreeSteps = 10'000;
  static constexpr int64_t kStepsPerByte = 64;
  /// Within one atom. This also bounds the depth of every recursion over an expression.
  static constexpr int64_t kMostAtoms = 4096;

  explicit WorkLimit(size_t text_bytes);
  WorkLimit(const WorkLimit&) = delete;
  WorkLimit& operator=(const WorkLimit&) = delete;
  ~WorkLimit();

  /// For one pass over a sum's terms, and for a new atom. They do nothing on a thread with no limit.
  static void count(std::span<const Term> terms);
  static void count(const Expr& lhs, const Expr& rhs);

 private:
  void spend(int64_t steps);

  WorkLimit* outer_;
  int64_t steps_left_;
};

}  // namespace fusee::sym
