// A guard or an assumption, as it is checked and shown. For the files of this folder only.
#pragma once

#include <string>

#include "sym/bounds.h"
#include "sym/number.h"

namespace fusee::sym {

/// That the word of `subject` can be computed, and is within `range`, or else outside it.
struct Condition {
  Number subject;
  Bounds range = kUnbounded;
  bool is_inside = true;
  bool is_assumption = false;

  bool operator==(const Condition&) const = default;
};

/// For people to read, as "p0 + 1" and "p0 <= 512": the parameters' bounds are left out.
std::string describe(const Number& number);
std::string describe(const Condition& condition);

}  // namespace fusee::sym
